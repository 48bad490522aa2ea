"""The `sidecar` command: its flags, and one module for each subcommand."""
