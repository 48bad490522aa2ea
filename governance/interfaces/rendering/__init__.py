"""Text and Rich tables for the terminal, shared by the commands and the console."""
