"""Counts tokens: by an offline estimate, by a Hugging Face tokenizer, or by the endpoint."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from offline_eval.models.endpoints import headers_for, provider_of, url_for
from offline_eval.spec import ModelSpec, Spec
from sidecar import http_client
from sidecar.parsing import as_count

# Every branch consumes what it matches, so this can't backtrack. RE2's binding is far slower here.
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,10}| ?[A-Z]{1,3}| ?\d{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|.")


def estimate_tokens(text: str) -> int:
    """One token for a short word, three digits, two marks, or any other character."""
    return _PIECE.subn("", text)[1]


@dataclass(frozen=True)
class Tokenizer:
    name: str
    count: Callable[[str], int]


def load_tokenizer(spec: Spec, model: ModelSpec) -> Tokenizer:
    name = spec.tokenizer
    if name == "estimate":
        return Tokenizer(name, estimate_tokens)
    if name == "endpoint":
        if not model.endpoint:
            raise spec.document.fault("the model has no endpoint. Use estimate.", "tokenizer")
        return Tokenizer(name, lambda text: _ask_endpoint(spec, model, text))
    if meant := get_close_matches(name.lower(), ("estimate", "endpoint"), cutoff=0.8):
        raise spec.document.fault(f"{name} isn't known. Did you mean {meant[0]}?", "tokenizer")
    import tokenizers

    path = spec.document.find(name, "tokenizer") if name.endswith(".json") else None
    try:
        kind = tokenizers.Tokenizer
        loaded = kind.from_file(str(path)) if path else kind.from_pretrained(name)
        loaded.truncation = loaded.padding = None
        compiled = loaded.compile()
    except Exception as error:
        cause = f"{name} can't be loaded: {str(error).splitlines()[0].rstrip('.')}"
        mend = "Give estimate, endpoint, a Hugging Face model's name or a tokenizer.json."
        raise spec.document.fault(f"{cause}. {mend}", "tokenizer") from None
    return Tokenizer(name, lambda text: len(compiled.encode(text, add_special_tokens=False).ids))


def _ask_endpoint(spec: Spec, model: ModelSpec, text: str) -> int:
    url = url_for(model)
    body: dict[str, Any] = {"model": model.name}
    if provider_of(model).name == "anthropic":
        url = url.replace("/messages", "/messages/count_tokens")
        body["messages"] = [{"role": "user", "content": text}]
    else:
        # llama.cpp reads `content`, and vLLM reads `prompt`.
        url = url.partition("/chat/completions")[0].removesuffix("/v1") + "/tokenize"
        body |= {"content": text, "prompt": text, "add_special_tokens": False}
    try:
        response = http_client.request(
            url,
            json.dumps(body).encode(),
            headers_for(model),
            timeout=spec.limits.timeout_seconds,
            max_bytes=256 << 20,
        )
        if response.status != 200:
            raise ValueError(f"HTTP {response.status}")
        answer = response.fields()
        return as_count(answer.get("input_tokens")) or len(answer["tokens"])
    except (http_client.NoAnswerError, ValueError, KeyError, TypeError) as error:
        cause = f"{url} doesn't count tokens ({error}). Use estimate, or name a tokenizer."
        raise spec.document.fault(cause, "tokenizer") from None
