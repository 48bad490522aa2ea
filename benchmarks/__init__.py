"""Measurements behind the figures in the docs. Run one with `./run bench NAME`."""
