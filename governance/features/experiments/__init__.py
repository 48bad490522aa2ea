"""Joins experiments to the store: sampled traffic in, results out, and erasure."""
