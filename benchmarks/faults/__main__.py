"""Kills every part of the pipeline at random under load, and checks the store against a ledger."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.faults.trial import MUST_BE_ZERO, Trial
from tests.support.clickhouse import Front
from tests.support.kafka import ApacheKafka, NoKafkaError


def main():
    parser = argparse.ArgumentParser("./run bench faults", description=__doc__)
    parser.add_argument("--events", type=int, default=200_000, help="at least so many")
    parser.add_argument("--rounds", type=int, default=3, help="each kills every part once")
    parser.add_argument("--rate", type=int, help="events a second. By default, all in 100 seconds")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("error: this benchmark finds child processes through Linux's /proc")
    folder, started = Path(tempfile.mkdtemp(prefix="sidecar-faults-")), time.monotonic()
    with ExitStack() as stack:
        broker, front = ApacheKafka(folder / "kafka"), Front(folder / "clickhouse")
        for server in (broker, front):
            stack.callback(server.kill)
            server.start()
        trial = Trial(
            folder, broker, front, arguments.seed, 3, lambda line: print(line, file=sys.stderr)
        )
        rate = arguments.rate or max(1000, arguments.events // 100)
        results = {"broker": broker.name, "store": front.name, "seed": arguments.seed}
        results |= trial.run(arguments.events, arguments.rounds, rate)
    results["seconds"] = round(time.monotonic() - started)
    if arguments.json:
        print(json.dumps(results))
    else:
        for name, value in results.items():
            shown = f"{value:,}" if isinstance(value, int) else value
            if isinstance(value, dict):
                shown = ", ".join(f"{part} {count}" for part, count in sorted(value.items()))
            print(f"{name.replace('_', ' ').capitalize():28}{shown}")
    if broken := [name for name in MUST_BE_ZERO if results[name]]:
        sys.exit(f"Failed: {', '.join(broken)}. The logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    try:
        main()
    except NoKafkaError as error:
        sys.exit(f"error: this benchmark needs Apache Kafka: {error}")
