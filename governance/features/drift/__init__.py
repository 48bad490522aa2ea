"""The drift detector: pure functions over counts, and the two places that counts come from."""
