"""The store, the decisions made on it, and the commands that wire all three packages."""
