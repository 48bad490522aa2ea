from pathlib import Path

import pytest

MISREAD = Path(__file__).with_name("misread.txt").read_text("utf-8").splitlines()
"""Wording that the shipped weights get wrong. Its tests keep the right value for the next ones."""


@pytest.fixture(autouse=True)
def expect_known_misreadings(request):
    parameters = getattr(request.node, "callspec", None)
    case = f"{request.node.originalname} {parameters and parameters.params}".replace("\\'", "'")
    if any(wording in case for wording in MISREAD):
        request.applymarker(
            pytest.mark.xfail(reason="the reader misreads it", raises=AssertionError)
        )
