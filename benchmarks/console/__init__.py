"""How quickly the console answers with a long queue."""
