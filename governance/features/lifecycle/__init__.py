"""Managing stored data: retention, erasure, rebuilding, export and restore."""
