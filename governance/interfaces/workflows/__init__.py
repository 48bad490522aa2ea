"""Work of several steps that runs on the user's machine and reaches the store by a `Client`."""
