"""Fuzzes the log readers: `python -m tests.fuzz.readers -max_total_time=180` (needs atheris).

An input's first byte says whether the rest is a file, or a list of edits to a well-formed log.
Mutated bytes seldom stay JSON, so it takes the edits to reach deep into each format.
"""

import copy
import gzip
import json
import sys
import tempfile
from pathlib import Path

_ODD_VALUES = [
    *(None, True, -1, 1e308, 2**70, "", " ", "\ud83d", "attachment://a", "{", "9" * 400),
    *("user", "assistant", "tool", "system", "tool_use", "tool_result", "compaction", "running"),
    *([], [None], [[]], [{}], {}, {"type": []}, {"role": "assistant"}),
]


def well_formed_logs():
    from tests.files import logs

    return [*logs.SAME_TASK.values(), [logs.SWE_AGENT]]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def edited_log(choices):
    seeds = well_formed_logs()
    records = json.loads(json.dumps(seeds[choices[0] % len(seeds)]))
    for place, edit in zip(choices[1:24:2], choices[2:24:2], strict=False):
        if found := list(places(records)):
            holder, key = found[place % len(found)]
            if edit < 32:
                del holder[key]
            elif edit < 96:
                other, other_key = found[edit % len(found)]
                holder[key] = copy.deepcopy(other[other_key])
            else:
                holder[key] = copy.deepcopy(_ODD_VALUES[edit % len(_ODD_VALUES)])
    return "\n".join(map(json.dumps, records)).encode()


def check(data, folder):
    """Any input gives tasks that can be recorded, or errors that can be printed."""
    from sidecar.recording import Recorder
    from sidecar.settings import Settings
    from sidecar.signals import SignalSettings
    from tests.files.logs import read

    path = Path(folder, "log.json")
    path.write_bytes(edited_log(data[1:]) if len(data) > 1 and data[0] % 2 else data[1:])
    tasks, errors = read(path)
    assert all("log.json" in str(error) for error in errors)
    recorder = Recorder(Settings(), SignalSettings(), b"key")
    for task in tasks[:3]:
        for item in recorder.whole_task(task, keep_all=True).items:
            item.model_dump_json()


def main():
    import atheris

    with atheris.instrument_imports(include=["sidecar.capture"]):
        from tests.files import logs

    files = [logs.lines(*records).encode() for records in well_formed_logs()]
    files += [gzip.compress(files[0]), logs.inspect_archive(logs.inspect_sample())]
    files.append(json.dumps([logs.TAU_BENCH] * 2, indent=1).encode())
    seeds = [b"\0" + file for file in files] + [bytes([1, n, n, 200]) for n in range(len(files))]
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], lambda data: check(data, folder))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
