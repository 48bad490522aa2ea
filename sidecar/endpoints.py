"""Where OpenAI-compatible endpoints differ, for the judge's calls and the experiments'."""

from urllib.parse import urlsplit


def output_limit_field(endpoint: str) -> str:
    """OpenAI's reasoning models reject the old name, and many other servers ignore the new one."""
    is_openai = (urlsplit(endpoint).hostname or "").endswith((".openai.com", ".azure.com"))
    return "max_completion_tokens" if is_openai else "max_tokens"
