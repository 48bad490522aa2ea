"""Failure by turn, on stored traffic."""
