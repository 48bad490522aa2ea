"""Shows results: as tables, as charts, and as the files in an experiment's folder."""
