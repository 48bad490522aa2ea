"""The `sidecar` command."""

from governance.cli.app import main

__all__ = ["main"]
