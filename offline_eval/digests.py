"""Says whether what an experiment was run with is still the same."""

from typing import Any

from pydantic import TypeAdapter

from sidecar.events import stable_id

_ANY = TypeAdapter[Any](Any)


def digest_of(*parts: object) -> str:
    """Defaults are left out, so that a key which a later version adds changes no digest."""
    return stable_id(_ANY.dump_json(parts, exclude_defaults=True).decode())
