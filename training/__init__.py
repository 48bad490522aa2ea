"""Trains the two models that read replies. `README.md` here describes the data."""
