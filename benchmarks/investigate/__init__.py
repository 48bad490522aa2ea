"""How often `investigate` names the right cause, and in how many model calls."""
