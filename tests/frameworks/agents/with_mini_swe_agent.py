"""mini-swe-agent with its own prompts. Its shell has a `holds` command, in the working folder."""

import os
from pathlib import Path

import library
import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel
from openinference.instrumentation.litellm import LiteLLMInstrumentor

LiteLLMInstrumentor().instrument(tracer_provider=library.tracer_provider())
command = Path("holds").resolve()
refusals = [
    f'{hold}) echo "{library.cancel_hold(hold)}"; exit 1;;' for hold in library.LOCKED_HOLDS
]
command.write_text(f'#!/bin/sh\ncase $2 in {" ".join(refusals)} esac\necho "Hold $2 is cancelled."')
command.chmod(0o755)

config = yaml.safe_load((package_dir / "config" / "mini.yaml").read_text())
config["model"]["model_kwargs"]["api_base"] = f"{library.MODEL_URL}/v1"
for request in library.REQUESTS:
    model = LitellmModel(
        model_name="openai/asked-model", cost_tracking="ignore_errors", **config["model"]
    )
    shell = LocalEnvironment(env={"PATH": f"{command.parent}:{os.environ['PATH']}"})
    DefaultAgent(model, shell, **config["agent"] | {"step_limit": 5, "cost_limit": 0}).run(request)
