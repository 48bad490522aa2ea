"""What every feature builds on: the store, the decision log, operations and jobs."""
