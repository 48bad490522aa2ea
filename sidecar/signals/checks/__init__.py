"""Holds what a reply means against what the tools did."""
