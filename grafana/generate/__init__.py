"""Writes the dashboards and alert rules from the definitions of the rates."""
