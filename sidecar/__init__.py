"""The part that runs beside the agent: capture, signals, the guard and delivery."""
