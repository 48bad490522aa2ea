"""Retrains both models, and writes their weights into the package."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy.data import FOLDERS
from sidecar.signals.text import reader
from sidecar.signals.text.encoder_files import ReaderSettings, download
from sidecar.signals.text.labels import COLUMNS
from sidecar.signals.text.ngrams import NgramModel
from tests.support.shared import SHARED
from training import fit_ngrams
from training.adapt_encoder import AdaptedEncoder
from training.examples import GROUPS, Example, chat_openings, real_sentences, targets, written
from training.templates import from_templates

WEIGHTS = Path(reader.__file__).parent / "weights"
SCALES = np.geomspace(0.3, 3, 60, dtype=np.float32)
UNLABELLED_WEIGHT = 0.5


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-30, 30)))


def calibration(logits: np.ndarray, held_out: list[Example]) -> np.ndarray:
    """Temperature scaling: for each group of labels, the factor with the least log loss."""
    truth, known = targets(held_out)
    scaled = SCALES[:, None, None] * logits
    losses = (known * (np.logaddexp(0, scaled) - truth * scaled)).sum(1)
    scale = np.ones(len(COLUMNS), np.float32)
    for labels in GROUPS.values():
        columns = [COLUMNS[label] for label in labels]
        scale[columns] = SCALES[losses[:, columns].sum(1).argmin()]
    return scale


def report(name: str, logits: np.ndarray, held_out: list[Example]) -> None:
    truth, known = targets(held_out)
    print(f"\n{name}, on held-out examples: micro F1, and expected calibration error")
    for group, origin in sorted({(each.group, each.origin) for each in held_out}):
        rows = [(each.group, each.origin) == (group, origin) for each in held_out]
        cells = (known > 0) & np.array(rows)[:, None]
        said, wanted = sigmoid(logits[cells]), truth[cells]
        f1 = 2 * ((said > 0.5) * wanted).sum() / ((said > 0.5).sum() + wanted.sum())
        bins = (said * 10).astype(int)
        error = np.abs(np.bincount(bins, said - wanted)).sum() / len(said)
        print(f"  {group:9} {origin:17} n = {sum(rows):4}  {f1:.3f}  {error:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run train", description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data", help="the public data sets")
    data = parser.parse_args().data
    if missing := [name for name in FOLDERS if not (data / name).is_dir()]:
        parser.error(f"{data} has no folder {missing[0]}. See docs/accuracy.md.")
    if (folder := ReaderSettings.load().folder) is None:
        parser.error("training needs the encoder, but [reader] encoder is off")
    download(folder)
    torch.manual_seed(1)

    labelled, unlabelled = real_sentences(data)
    examples = [*written(), *from_templates(), *chat_openings(data), *labelled]
    training = [each for each in examples if not each.held_out]
    held_out = [each for each in examples if each.held_out]
    texts, held_texts = ([each.text for each in part] for part in (training, held_out))
    truth, known = targets(training)
    print(f"{len(training)} examples, {len(held_out)} held out, {len(labelled)} real sentences")

    encoder = AdaptedEncoder(folder)
    encoder.fit(texts, truth, known)
    logits = encoder.logits(held_texts)
    scale = calibration(logits, held_out)
    np.savez_compressed(WEIGHTS / "encoder.npz", **encoder.weights(scale))
    report("Encoder", logits * scale, held_out)

    # The built-in model also learns what the encoder says of real sentences that have no label.
    taught = sigmoid(encoder.logits(unlabelled) * scale)
    about_replies = known[[each.group for each in training].index("replies")]
    weights = fit_ngrams.fit(
        texts + unlabelled,
        np.concatenate([truth, taught]),
        np.concatenate([known, np.tile(UNLABELLED_WEIGHT * about_replies, (len(taught), 1))]),
    )
    model = NgramModel(weights)
    logits = np.stack([model.logits(text) for text in held_texts])
    scale = calibration(logits, held_out)
    weights |= {"scale": weights["scale"] * scale, "bias": weights["bias"] * scale}
    np.savez_compressed(WEIGHTS / "ngrams.npz", **weights)
    report("Built-in model", logits * scale, held_out)


if __name__ == "__main__":
    main()
