"""The proxy's memory over many calls."""
