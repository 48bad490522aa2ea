"""A simulated fleet that shows the whole loop. No real model or agent takes part."""
