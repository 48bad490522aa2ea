"""How well and how fast tasks are grouped by cause."""
