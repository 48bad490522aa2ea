"""How often corrected rates' intervals hold the truth."""
