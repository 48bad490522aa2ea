"""Where the pretrained encoder comes from: the model hub, or a folder that the user names."""

import sys
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import field_validator

from sidecar.settings import Section

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
TOKENIZER_FILE = "sentencepiece.bpe.model"
WEIGHTS_FILE = "model.safetensors"
FILES = (TOKENIZER_FILE, WEIGHTS_FILE)
MEGABYTES = 476

HUB, OFF = "hub", "off"


class ReaderSettings(Section):
    table = "reader"

    encoder: str = HUB
    """`hub`, `off`, or a folder that holds the encoder's files."""

    @field_validator("encoder")
    @classmethod
    def _holds_the_files(cls, encoder: str) -> str:
        if encoder.lower() in (HUB, OFF):
            return encoder.lower()
        if absent := missing_files(Path(encoder).expanduser()):
            raise ValueError(
                f'must be "{HUB}", "{OFF}" or a folder with the files of {MODEL}, '
                f"but {encoder} has no {absent[0]}"
            )
        return encoder

    @property
    def folder(self) -> Path | None:
        if self.encoder == HUB:
            return user_cache_path("agent-sidecar") / "encoder" / REVISION
        return None if self.encoder == OFF else Path(self.encoder).expanduser()


def missing_files(folder: Path) -> list[str]:
    return [name for name in FILES if not (folder / name).is_file()]


def download(folder: Path) -> None:
    """Each file appears whole or not at all. A terminal shows a progress bar."""
    from huggingface_hub import hf_hub_download

    for name in missing_files(folder):
        hf_hub_download(MODEL, name, revision=REVISION, local_dir=folder)


if __name__ == "__main__":
    download(Path(sys.argv[1]))
