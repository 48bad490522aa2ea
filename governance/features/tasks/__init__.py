"""Reading tasks and their rates from the store."""
