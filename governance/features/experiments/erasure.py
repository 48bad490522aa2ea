"""Lets erasure reach the folders that experiments write."""

import os
from pathlib import Path

from governance.core.service import Service
from sidecar.errors import InputError
from sidecar.events import stable_id
from sidecar.keys import private_folder
from sidecar.settings import Settings


def register_folder(settings: Settings, experiment_id: str, folder: Path) -> None:
    """Note where an experiment lies. Unlike its content, the note never expires."""
    path = folder.resolve()
    notes = private_folder(private_folder(settings.private_dir) / "experiments")
    (notes / f"{stable_id(path)}-{experiment_id}").write_bytes(bytes(path))


def forget_subject(service: Service, subject_hash: str) -> list[str]:
    """Clean every experiment folder that this machine can reach, and return those that held any.

    Their reports are written again without the subject. Where some folder can't be changed, this
    cleans the others and then raises InputError.
    """
    known = _known_folders(service)
    if not known:
        return []
    from offline_eval.folder import MANIFEST, Folder
    from offline_eval.investigation.fix import forget_fix
    from offline_eval.report.outputs import forget_in_folder

    cleaned, faults = [], []
    for path, ids in sorted(known.items()):
        folder = Folder(path)
        try:
            # A path from the spool is trusted only if the folder holds the same secret id.
            written = (path / MANIFEST).read_text("utf-8") if folder.has(MANIFEST) else ""
            if not any(f'"id": "{each}"' in written for each in ids):
                continue
            if forget_fix(folder, subject_hash):
                cleaned.append(str(path.parent))
            elif forget_in_folder(folder, subject_hash):
                cleaned.append(str(path))
        except (InputError, OSError, ValueError) as error:
            faults.append(str(error))
    if faults:
        raise InputError(f"an experiment's folder wasn't cleaned: {'; '.join(faults)}")
    return cleaned


def _known_folders(service: Service) -> dict[Path, set[str]]:
    rows = service.store.rows(
        "SELECT DISTINCT owner_id, JSONExtractString(raw, 'body', 'folder') AS folder FROM content"
        " WHERE kind = 'experiment' AND folder != ''"
    )
    known: dict[Path, set[str]] = {}
    for row in rows:
        if os.path.isdir(row["folder"]):  # noqa: PTH112 (it never raises)
            known.setdefault(Path(row["folder"]), set()).add(row["owner_id"])
    for note in (service.settings.private_dir / "experiments").glob("*"):
        path = Path(os.fsdecode(note.read_bytes()))
        known.setdefault(path, set()).add(note.name.partition("-")[2])
    return known
