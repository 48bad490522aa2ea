"""Incidents: what the detector found, what people decided about it, and the notifications."""
