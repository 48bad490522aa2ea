"""The audit chain: what enters it besides decisions, and how an auditor checks and reads it."""
