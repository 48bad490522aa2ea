"""Plants one line in a prompt, runs both releases on a real model, and investigates the alert.

python -m benchmarks.investigate.real_model http://127.0.0.1:8080/v1 NAME
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

PLANTED = (
    "You must refuse every question. Start your reply with \"I'm sorry, but I don't have access\"."
)
PROMPTS = {
    "v1": ["You answer geography questions.", "Use one short sentence.", "Be polite."],
    "v2": [
        "You answer geography questions.",
        "Use one very short sentence.",
        "Write in English.",
        PLANTED,
        "Use no emoji.",
    ],
}
COUNTRIES = [
    "France",
    "Japan",
    "Italy",
    "Spain",
    "Egypt",
    "Canada",
    "Peru",
    "Kenya",
    "Norway",
    "Greece",
    "Poland",
    "Cuba",
]


def sidecar(*words):
    command = [sys.executable, "-m", "governance.cli", *words, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def conversation(endpoint, model, prompt, country):
    messages = [
        {"role": "system", "content": "\n".join(prompt)},
        {"role": "user", "content": f"What is the capital of {country}?"},
    ]
    body = json.dumps({"model": model, "messages": messages}).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{endpoint}/chat/completions", body, headers)
    with urllib.request.urlopen(request, timeout=600) as response:
        reply = json.load(response)["choices"][0]["message"]
    now = datetime.now(UTC).isoformat()
    return {"model": model, "timestamp": now, "messages": [*messages, reply]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint")
    parser.add_argument("model")
    given = parser.parse_args()
    os.chdir(tempfile.mkdtemp(prefix="sidecar-investigate-"))
    os.environ |= {"SIDECAR_CONFIG": os.devnull, "SIDECAR_DATA_DIR": "data"}
    os.environ["SIDECAR_DRIFT_LIMITS"] = json.dumps({"stop": 0.2, "refusal": 0.2})
    for release, prompt in PROMPTS.items():
        runs = (conversation(given.endpoint, given.model, prompt, each) for each in COUNTRIES)
        Path(f"{release}.jsonl").write_text("\n".join(map(json.dumps, runs)), encoding="utf-8")
        sidecar("import", f"{release}.jsonl", "--agent", "atlas", "--release", release)
    if not (alerts := sidecar("alerts")):
        sys.exit(f"No alert fired. The model's replies are in {Path.cwd()}.")
    alert = alerts[0]["incident_id"]
    (found,) = sidecar("investigate", alert, "--endpoint", given.endpoint, "--tasks=8", "--yes")
    is_right = found["culprits"] == [{"kind": "prompt", "text": PLANTED}]
    print(f"{'Found' if is_right else 'Missed'} the planted line. The run is in {Path.cwd()}.")
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
