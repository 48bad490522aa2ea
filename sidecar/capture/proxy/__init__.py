"""Relays an agent's calls unchanged, and has a worker process assess them afterwards."""
