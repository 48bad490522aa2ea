"""The data's life after it arrives: retention, erasure, rebuilding, export and restore."""
