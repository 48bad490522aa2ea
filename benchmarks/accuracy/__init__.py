"""Accuracy and speed of the signals on public data. See docs/signals.md."""
