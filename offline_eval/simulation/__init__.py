"""Long conversations under pressure, with stateful tools. See docs/simulation.md."""
