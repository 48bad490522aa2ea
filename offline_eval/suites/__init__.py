"""Written tasks, with small simulated tools and a hidden rubric."""
