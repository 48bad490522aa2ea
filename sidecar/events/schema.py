"""The JSON Schema of the events that producers write, generated from their models."""

from typing import Any, Literal

from pydantic import create_model
from pydantic.json_schema import models_json_schema

from sidecar.events import OBSERVATIONS, Event


def event_schema() -> dict[str, Any]:
    exactly: Any = Literal
    models = [
        create_model(
            f"{body.__name__}Event",
            __base__=Event[body],  # type: ignore[valid-type]
            type=(exactly[body.type], ...),
            version=(exactly[body.version], ...),
        )
        for body in OBSERVATIONS
    ]
    references, definitions = models_json_schema([(model, "validation") for model in models])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Agent Sidecar event",
        "oneOf": list(references.values()),
        **definitions,
    }
