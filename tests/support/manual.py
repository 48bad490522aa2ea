"""Reads the manual's pages: their code blocks, inline code and shell commands."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from tests.support.shared import ROOT

_FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self):
        return self.path.relative_to(ROOT).as_posix()

    @property
    def text(self):
        return self.path.read_text("utf-8")

    @property
    def prose(self):
        return _FENCE.sub("", self.text)

    def blocks(self, language):
        return [dedent(code) for named, code in _FENCE.findall(self.text) if named == language]

    def spans(self):
        return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", self.prose)]

    def shell_lines(self):
        lines = "".join(self.blocks("sh")).replace("\\\n", " ").splitlines()
        return [line for line in lines if shlex.split(line, comments=True)]

    def anchors(self):
        headings = re.findall(r"(?m)^#+ (.*)", self.prose)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def pages():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packaging/*/README.md")]
    return [Page(path) for path in sorted(paths)]


def commands_in(line):
    """Each command of a shell line as its words, less the variables that lead it."""
    words = shlex.shlex(line, posix=True, punctuation_chars="();|&>")
    words.whitespace_split = True
    commands = [[]]
    for word in words:
        if not word.strip("();|&>"):
            commands.append([])
        elif commands[-1] or not re.match(r"[A-Z_]+=", word):
            commands[-1].append(word)
    return [command for command in commands if command]
