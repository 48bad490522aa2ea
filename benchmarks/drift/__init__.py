"""False alarms, delays and speed of the drift detector."""
