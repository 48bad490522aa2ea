"""The pause between attempts, for every retry loop. The loops themselves are tenacity's."""

from tenacity import wait_exponential_jitter


def backoff(first: float, longest: float) -> wait_exponential_jitter:
    """Doubles from `first` to `longest` seconds, with jitter so that clients don't fall in step."""
    return wait_exponential_jitter(initial=first, max=longest, jitter=first)
