"""The slim distribution stays in step with the full one, and is enough for the SDK."""

import re
import tomllib
from importlib.metadata import packages_distributions, requires

from tests.sdk.test_process import PRELUDE, ROOT, python

FULL, SLIM = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "packaging/slim")
)


def name_of(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def installed_with(requirements):
    names = {name_of(each) for each in requirements if "extra ==" not in each}
    present = names & {name_of(n) for found in DISTRIBUTIONS.values() for n in found}
    return present.union(*(installed_with(requires(name) or []) for name in present))


DISTRIBUTIONS = packages_distributions()


def test_versions_and_ranges_are_those_of_the_full_distribution():
    assert all(SLIM[key] == FULL[key] for key in ("version", "requires-python", "license"))
    extras = [each for extra in SLIM["optional-dependencies"].values() for each in extra]
    assert {*SLIM["dependencies"], *extras} <= set(FULL["dependencies"])


def test_the_sdk_works_with_every_other_library_missing():
    allowed = installed_with(SLIM["dependencies"])
    missing = [
        module
        for module, found in DISTRIBUTIONS.items()
        if module != "sidecar" and not allowed & set(map(name_of, found))
    ]
    assert {"aiohttp", "chdb", "rich", "yaml"} <= set(missing)
    script = f"""
import sys
sys.modules.update(dict.fromkeys({[*missing, "governance", "offline_eval"]}))
{PRELUDE}
sidecar = Sidecar()
work("slim")
assert sidecar.flush(), sidecar.losses
"""
    assert python("-c", script, SIDECAR_KEEP_SHARE="1").stderr == ""
