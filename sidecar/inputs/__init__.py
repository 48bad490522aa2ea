"""Reads the files that people write or save, so that all are forgiven and diagnosed alike."""
