"""Moves observations into the store: at least once, and counted once."""
