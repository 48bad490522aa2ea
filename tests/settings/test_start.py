"""A fault in a table that only a background job reads is still found at once."""

from pathlib import Path

import pytest

from governance.interfaces.console.connection import open_connection
from governance.interfaces.doctor.connections import run_checks
from sidecar.errors import InputError
from sidecar.settings import Settings
from tests.support.processes import sidecar_process

FAULTS = {
    "cases": "audit_sample = -1",
    "drift": "limits = {stops = 0.2}",
    "notify": "webhook = 'http://127.0.0.1:1'",
    "retention": "content_days = '3d'",
}


def write(*tables):
    Path("sidecar.toml").write_text("".join(f"[{name}]\n{FAULTS[name]}\n" for name in tables))


def test_up_does_not_start_a_store_that_would_never_expire(data_dir):
    write("retention")
    error = sidecar_process("up", "--port", 0, expect=2).stderr
    assert "sidecar.toml [retention]: content_days" in error
    assert not (data_dir / "private" / "store").exists()


@pytest.mark.parametrize("table", FAULTS)
def test_nor_does_the_console(table):
    write(table)
    with pytest.raises(InputError, match=table), open_connection(Settings.load()):
        pass


def test_doctor_names_each_bad_table_and_checks_the_rest():
    write(*FAULTS)
    checks = list(run_checks())
    failures = [check.detail for check in checks if check.status == "failed"]
    assert len(failures) == len(FAULTS)
    assert all(f"[{table}]" in "".join(failures) for table in FAULTS)
    assert [check.check for check in checks if check.status == "ok"][1:4] == [
        "reader",
        "spool",
        "store",
    ]
