"""Emptied and zeroed parts of the embedded store, damaged keys, and a disk that takes nothing."""

import errno
import os
import shutil
from types import SimpleNamespace

import pytest

from governance.core.operation import Request
from governance.core.store import DamagedStoreError
from governance.features.lifecycle.damage import DamageRequest, list_damage
from governance.features.lifecycle.operations import RebuildRequest, rebuild_tables
from governance.features.tasks.operations import show_status
from governance.ingestion.spool import drain
from governance.interfaces.doctor.connections import run_checks
from governance.interfaces.doctor.disk import check_folder, check_spool
from sidecar.errors import InputError
from sidecar.keys import hash_key
from sidecar.settings import Settings
from tests.support.processes import sidecar
from tests.support.store import NOON, local_client, stop_event


def files_of(data_dir, table, month=""):
    return list((data_dir / "private/store/data/sidecar" / table).glob(f"{month}*_*/*"))


def test_damaged_parts_are_named_and_rebuild_restores_all_that_it_can(data_dir, capsys):
    def damage():
        found = client.call(list_damage, DamageRequest(thorough=True)).rows
        return {each.table: each.is_lost for each in found}

    with local_client(data_dir) as client:
        client.service.spool.append(
            [stop_event(f"t{month}", stopped_at=NOON.replace(month=month)) for month in (1, 2, 3)]
        )
        drain(client.service)
        client.service.store.command("SYSTEM STOP MERGES")
    for file in files_of(data_dir, "task_rows", "202601") + files_of(data_dir, "events", "202602"):
        file.write_bytes(b"")
    for file in files_of(data_dir, "task_rows", "202603"):
        if file.name == "data.bin":
            file.write_bytes(bytes(file.stat().st_size - 2000) + file.read_bytes()[-2000:])

    failures = {each.detail: each.fix for each in run_checks() if each.status == "failed"}
    assert "sidecar rebuild" in failures["task_rows has 2 damaged parts"]
    assert "sidecar restore" in failures["events has 1 damaged part"]
    with local_client(data_dir) as client:
        with pytest.raises(
            DamagedStoreError, match=r"202603_\S+ is damaged. Run `sidecar rebuild`"
        ):
            client.call(show_status, Request())
        client.call(rebuild_tables, Request())
        # February's task is all that is left of its event.
        assert client.call(show_status, Request()).tasks == 3 and damage() == {"events": True}
    assert "answers may lack rows, as events has 1 damaged part" in capsys.readouterr().err

    with local_client(data_dir) as client:
        client.call(rebuild_tables, RebuildRequest(accept_loss=True))
        assert not damage()
        client.service.store.command("ALTER TABLE task_rows DROP PARTITION ID '202601'")
        assert damage() == {"task_rows": False}
    assert not capsys.readouterr().err


@pytest.mark.parametrize("content", [b"", bytes(43), b"\xff\xfe"])
def test_a_damaged_key_is_never_used(data_dir, content):
    hash_key(settings := Settings.load())
    (data_dir / "private/hash.key").write_bytes(content)
    with pytest.raises(InputError, match=r"hash\.key: is empty or damaged.*`forget` won't find"):
        hash_key(settings)


def test_a_full_disk_is_named_without_a_share(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    folder, spool = *check_folder(Settings.load()), *check_spool(Settings.load())
    assert folder.status == "failed" and "is full" in folder.detail and "Free" in folder.fix
    assert spool.detail.endswith("has no room left")


@pytest.mark.parametrize(("code", "fix"), [(errno.EROFS, "writable"), (errno.ENOSPC, "Free disk")])
def test_commands_name_a_folder_that_takes_nothing(data_dir, monkeypatch, code, fix):
    def refuse(lock, **_):
        raise OSError(code, os.strerror(code), lock.lock_file)

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    said = sidecar("tasks", expect=1).stderr
    assert f"{data_dir}/private/store.lock: {os.strerror(code)}" in said and fix in said
    assert fix in sidecar("doctor", "--json", expect=1).stdout
