"""The subcommands of `cases`, by job."""
