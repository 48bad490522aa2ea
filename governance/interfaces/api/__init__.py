"""The API server: the features' operations over HTTP, with health checks and metrics."""
