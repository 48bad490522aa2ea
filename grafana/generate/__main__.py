"""python -m grafana.generate: run it after changing a rate, or with your own `context_buckets`."""

from grafana.generate.files import FOLDER, generated_files
from sidecar.settings import Settings

for name, text in generated_files(Settings.load().context_buckets).items():
    (FOLDER / name).write_text(text)
    print(f"Wrote {FOLDER / name}")
