import itertools

import pytest

from tests.support.processes import running_up
from tests.support.upstream import running_upstream

POLICY = """
rules:
  - {id: no-wipes, tools: wipe, message: Nothing may be wiped.}
  - {id: no-shell, tools: shell}
  - {id: daily-total, tools: pay, when: 'total("pay", "amount") > 100'}
  - {id: big-refunds, tools: refund, when: args.amount > 100, action: hold}
"""
_names = itertools.count()


@pytest.fixture(scope="package")
def model():
    with running_upstream() as server:
        yield server


@pytest.fixture(scope="package")
def policy_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "desk.yaml"
    path.write_text(POLICY)
    return path


@pytest.fixture(scope="package")
def up(model, policy_file, tmp_path_factory):
    flags = ("--upstream", model.url, "--policy", str(policy_file), "--enforce")
    data_dir = tmp_path_factory.mktemp("guarded") / "data"
    with running_up(data_dir, *flags, SIDECAR_PROXY_MAX_BODY_BYTES="1000000") as running:
        yield running


@pytest.fixture
def agent():
    return f"guarded{next(_names)}"
