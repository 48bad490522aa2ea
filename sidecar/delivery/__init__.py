"""The way out: the spool, and what ships from it."""
