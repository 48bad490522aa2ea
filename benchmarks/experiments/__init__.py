"""Whether experiments recover planted effects, keep their error rates, and run fast."""
