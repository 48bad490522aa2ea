"""Whether the pipeline works: the metrics and readiness of its roles, and `doctor`'s checks."""
