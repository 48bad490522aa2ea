"""One module for each command, with a Typer `app`. Its docstring is the line in `--help`."""
