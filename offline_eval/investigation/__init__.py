"""Finds the change that caused a fault, by replaying bad tasks with changes reverted."""
