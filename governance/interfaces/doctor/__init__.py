"""The checks of `sidecar doctor`."""
