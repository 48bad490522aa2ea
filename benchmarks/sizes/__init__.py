"""Sends small inputs that are costly to read, and measures what each costs."""
