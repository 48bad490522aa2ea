"""What people and programs use: the commands, the console and the API server."""
