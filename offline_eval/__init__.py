"""Controlled experiments on recorded and synthetic tasks."""
