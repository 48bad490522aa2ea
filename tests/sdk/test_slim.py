"""The slim distribution stays in step with the full one, and is enough for the SDK."""

import re
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires

import grimp
import pytest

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


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The slim wheel, as an installer lays it out."""
    folder = tmp_path_factory.mktemp("slim")
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT / "packaging/slim")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_it_owns_no_file_of_the_full_distribution(unpacked):
    assert all(path.name.startswith("agent_sidecar_sdk") for path in unpacked.iterdir())


def test_it_declares_every_library_that_its_modules_import(unpacked):
    extras = [each for extra in SLIM["optional-dependencies"].values() for each in extra]
    declared = installed_with([*SLIM["dependencies"], *extras])
    graph = grimp.build_graph("sidecar", include_external_packages=True, cache_dir=None)
    root = unpacked / "agent_sidecar_sdk"
    undeclared = set()
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        for imported in graph.find_modules_directly_imported_by(module):
            library = imported.partition(".")[0]
            is_given = library in {*sys.stdlib_module_names, "compression", "backports", "sidecar"}
            if not (is_given or declared & set(map(name_of, DISTRIBUTIONS.get(library, ())))):
                undeclared.add(f"{module} imports {library}")
    assert not undeclared, "Add it to packaging/slim/pyproject.toml, or keep it out of the SDK"
    assert "aiohttp" not in declared


def test_the_sdk_works_with_every_other_library_missing(unpacked):
    allowed = installed_with(SLIM["dependencies"])
    missing = [
        module
        for module, found in DISTRIBUTIONS.items()
        if module != "sidecar" and not allowed & set(map(name_of, found))
    ]
    assert {"aiohttp", "chdb", "rich", "yaml"} <= set(missing)
    script = f"""
import os, site, sys
sys.path = [path for path in sys.path if not os.path.isdir(os.path.join(path, "governance"))]
site.addsitedir({str(unpacked)!r})
sys.modules.update(dict.fromkeys({[*missing, "governance", "offline_eval"]}))
{PRELUDE}
sidecar = Sidecar()
work("slim")
assert sidecar.flush(), sidecar.losses
assert "agent_sidecar_sdk" in sys.modules["sidecar"].__file__
"""
    assert python("-c", script, SIDECAR_KEEP_SHARE="1").stderr == ""
