"""Replays recorded tasks. No real tool is ever called."""
