"""Measures the sidecar beside its peers, on loopback and simulated traffic. Run it alone."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.speed.figures import InvalidRunError
from tests.support.kafka import NoKafkaError

PARTS = (
    "proxy",
    "shipping",
    "sdk",
    "otlp",
    "consumer",
    "commands",
    "startup",
    "dashboards",
    "long",
    "soak",
)


def main():
    parser = argparse.ArgumentParser("./run bench speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--no-peers", action="store_true", help="install and run no other product")
    parser.add_argument("--scale", type=float, default=1, help="times every count and duration")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}: choose from {', '.join(PARTS)}")
    if options.scale <= 0:
        parser.error("--scale must be above zero")
    if sys.platform != "linux":
        parser.error("this benchmark reads memory and CPU time from Linux's /proc")
    if options.scale < 0.5:
        print("At this scale there are too few samples to judge any target.", file=sys.stderr)
    # Personal settings stay out, and bytecode is cached as it is in an installed package.
    for name in list(os.environ):
        if name.startswith(("SIDECAR_", "OTEL_", "PYTHONDONTWRITEBYTECODE")):
            del os.environ[name]
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="sidecar-speed-") as folder:
            for figure in import_module(f"benchmarks.speed.{part}").measure(Path(folder), options):
                if options.scale < 0.5:
                    figure.at_most = figure.at_least = None
                print(json.dumps(asdict(figure)) if options.json else figure, flush=True)


if __name__ == "__main__":
    try:
        main()
    except NoKafkaError as error:
        sys.exit(f"error: this part needs Apache Kafka: {error}")
    except InvalidRunError as error:
        sys.exit(f"error: {error}")
