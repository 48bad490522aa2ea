import re
from pathlib import Path

import yaml

from offline_eval.arms import arms_of
from offline_eval.spec import load_spec, write_spec
from tests.experiments.helpers import prepare
from tests.support.shared import ROOT


def yaml_in(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / page).read_text())


def test_the_documented_specs_and_the_examples_are_valid():
    least = {"tasks": {"suite": "starter"}}
    documented = [least | yaml.safe_load(text) for text in yaml_in("experiments.md")]
    specs = [write_spec(Path("spec.yaml"), fields) for fields in documented]
    specs += map(load_spec, sorted((ROOT / "examples" / "experiments").glob("*.yaml")))
    assert [len(arms_of(spec)) for spec in specs] == [9, 55, 1, 9, 12, 2]


def test_the_documented_suite_and_probe_load(upstream):
    suite, _, probes = yaml_in("suites.md")
    Path("suite.yaml").write_text(suite)
    Path("probes.yaml").write_text(probes)
    assert prepare(upstream, tasks={"suite": "suite.yaml"}, vary={"label": "wordings"}).total == 3
    assert prepare(upstream, tasks={"probes": "probes.yaml"}).total == 2 * 4
