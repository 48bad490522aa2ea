"""Reduces a tool's error to its class and its template."""

import re

_VALUE = re.compile(r"""'[^'\n]{0,200}'|"[^"\n]{0,200}"|\S*[\d@/]\S*""")


def error_template(text: str) -> str:
    return _VALUE.sub("…", " ".join(text[:300].split()))[:100]
