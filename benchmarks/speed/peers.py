"""Other products, each in an environment of its own, with telemetry off."""

import json
import shutil
import subprocess
import sys

from platformdirs import user_cache_path

from benchmarks.speed.figures import InvalidRunError
from benchmarks.speed.processes import serving
from tests.support.kafka import free_port

API_KEY = "sk-only-for-this-benchmark"

_REQUIREMENTS = {
    "litellm": ["litellm[proxy]==1.108.*"],
    "phoenix": [
        "arize-phoenix==20.26.*",
        "opentelemetry-sdk<1.46",
        "opentelemetry-instrumentation>=0.50b0",
    ],
    "langfuse": ["langfuse==5.3.*"],
}
_LITELLM_FETCHES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


def programs(peer):
    """The folder of a peer's commands. It is installed once."""
    home = user_cache_path("agent-sidecar", ensure_exists=True) / peer
    stamp, wanted = home / "installed", " ".join(_REQUIREMENTS[peer])
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing {peer} into {home} (once)...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        python = home / "bin" / "python"
        installer = [python, "-m", "pip", "install", "--disable-pip-version-check"]
        if shutil.which("uv"):
            installer = ["uv", "pip", "install", "--compile-bytecode", "--python", python]
        if subprocess.run([*installer, "--quiet", *_REQUIREMENTS[peer]], cwd=home).returncode:
            raise InvalidRunError(f"{peer} can't be installed. --no-peers runs without it.")
        stamp.write_text(wanted)
    return home / "bin"


def litellm(folder, upstream):
    """One worker and no database."""
    model = {"model": "openai/mock", "api_base": f"{upstream}/v1", "api_key": "none"}
    config, port = folder / "litellm.yaml", free_port()
    config.write_text(json.dumps({"model_list": [{"model_name": "mock", "litellm_params": model}]}))
    variables = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_FETCHES}
    variables |= {"LITELLM_TELEMETRY_DISABLED": "true", "LITELLM_MASTER_KEY": API_KEY}
    flags = ["--config", config, "--host", "127.0.0.1", "--port", port]
    command = [programs("litellm") / "litellm", *flags]
    return serving(folder, command, port, variables, health="/health/liveliness")


def phoenix(folder):
    """On SQLite, its default."""
    port = free_port()
    variables = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_WORKING_DIR": str(folder / "phoenix"),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    return serving(folder, [programs("phoenix") / "phoenix", "serve"], port, variables)
