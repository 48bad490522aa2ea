"""Asks models: OpenAI-compatible and Anthropic endpoints, and Python functions."""

from offline_eval.models.budget import Budget, StopRunError, Usage
from offline_eval.models.calling import Models, Reply, check_model
from sidecar.providers.writing import Prompt

__all__ = ["Budget", "Models", "Prompt", "Reply", "StopRunError", "Usage", "check_model"]
