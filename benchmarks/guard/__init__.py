"""The guard: what `untrusted-destinations` finds, and how long a check takes."""
