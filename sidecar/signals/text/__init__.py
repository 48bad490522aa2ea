"""Says what a text means. Nothing here looks at what the tools did."""
