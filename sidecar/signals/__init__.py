"""Pure functions from a transcript to an assessment."""
