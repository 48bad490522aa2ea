"""Trains the built-in model: a logistic regression for each label, over hashed n-grams."""

import warnings

import numpy as np
import torch

from sidecar.signals.text.ngrams import BUCKET_BITS, SEEN_BITS, buckets, hashes, seen_bits

STEPS = 60
PENALTY = 0.3


def fit(texts: list[str], truth: np.ndarray, known: np.ndarray) -> dict[str, np.ndarray]:
    """`truth` may hold the encoder's probabilities in place of labels."""
    hashed = [hashes(text) for text in texts]
    features = [buckets(each) for each in hashed]
    table = np.zeros((2**BUCKET_BITS, truth.shape[1]), np.float32)
    bias = np.zeros(truth.shape[1], np.float32)
    for pattern in np.unique(known > 0, axis=0):
        rows = np.flatnonzero(((known > 0) == pattern).all(1))
        wanted, weight = truth[rows][:, pattern], known[rows][:, pattern]
        table[:, pattern], bias[pattern] = _regress([features[row] for row in rows], wanted, weight)
    scale = np.abs(table).max(0) / 127
    seen = np.zeros(2**SEEN_BITS, bool)
    seen[np.concatenate([seen_bits(each) for each in hashed])] = True
    rounded = np.round(table / scale).astype(np.int8)
    return {"table": rounded, "scale": scale, "bias": bias, "seen": np.packbits(seen)}


def _regress(
    features: list[np.ndarray], truth: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.array([len(each) for each in features])
    columns, rows = np.concatenate(features), np.repeat(np.arange(len(features)), sizes)
    # Rare n-grams count for more, as in TF-IDF. The factor ends up in the table.
    rarity = np.log((len(features) + 1) / (np.bincount(columns, minlength=2**BUCKET_BITS) + 1)) + 1
    values = (rarity.clip(1)[columns] / np.sqrt(sizes[rows])).astype(np.float32)
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls its sparse tensors a beta.
        shape = (len(features), 2**BUCKET_BITS)
        matrix = torch.sparse_coo_tensor(np.stack([rows, columns]), values, shape).coalesce()
        forward, backward = matrix.to_sparse_csr(), matrix.t().coalesce().to_sparse_csr()
    wanted, weight = torch.from_numpy(truth), torch.from_numpy(known)
    table, bias = torch.zeros(shape[1], truth.shape[1]), wanted.mean(0).clip(1e-3).logit()

    def loss() -> torch.Tensor:
        logits = forward @ table + bias
        error = (logits.sigmoid() - wanted) * weight
        table.grad, bias.grad = backward @ error + PENALTY * table, error.sum(0)
        fit = (weight * (torch.nn.functional.softplus(logits) - wanted * logits)).sum()
        return fit + PENALTY / 2 * table.square().sum()

    search = "strong_wolfe"
    torch.optim.LBFGS([table, bias], max_iter=STEPS, history_size=6, line_search_fn=search).step(
        loss
    )
    return table.numpy() * rarity.clip(1)[:, None], bias.numpy()
