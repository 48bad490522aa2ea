"""What `analyze` and `import` share: their arguments, the progress bar and the closing notes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from governance.interfaces.rendering.output import plain, terminal
from sidecar.capture.files import LeftOut, read_tasks, total_bytes
from sidecar.errors import InputError
from sidecar.task import CapturedTask
from sidecar.text import counted

LogPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="PATH...", readable=False, help="Log files or folders. The format is detected."
    ),
]
Agent = Annotated[str | None, typer.Option(help="Name the agent, whatever the logs say.")]
Category = Annotated[str | None, typer.Option(help="Give every task this category.")]
Release = Annotated[str | None, typer.Option(help="Give every task this release.")]
PolicyName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME_OR_FILE", help="Judge each task's tool calls. `sidecar policy` lists names."
    ),
]
Full = Annotated[
    bool, typer.Option("--full", help="Don't shorten the summary to one screen, and add intervals.")
]

_NAMED_FILES = 3


@dataclass
class LogRun:
    paths: list[Path]
    agent: str | None
    category: str | None
    release: str | None
    _task_count: int = 0
    _error_count: int = 0
    _first_error: InputError | None = None
    _left_out: LeftOut = field(default_factory=LeftOut)

    def __post_init__(self) -> None:
        self._console = terminal(stderr=True)

    def tasks(self, finishing_tools: Sequence[str], doing: str) -> Iterator[CapturedTask]:
        """Reports each broken record as it comes."""
        with self._progress_bar(doing) as advance:
            for task in read_tasks(self.paths, finishing_tools, advance, self._left_out):
                if isinstance(task, InputError):
                    self._error_count += 1
                    self._first_error = self._first_error or task
                    self._tell(f"error: {task}", "red")
                    continue
                self._task_count += 1
                task.origin.agent = self.agent or task.origin.agent
                task.origin.category = self.category or task.origin.category
                task.origin.release = self.release or task.origin.release
                yield task

    def finish(self) -> None:
        """Say what was left out, and exit with 2 where input was bad."""
        left_out = self._left_out
        if left_out.files:
            names = list(dict.fromkeys(path.name for path in left_out.files))
            shown = ", ".join(names[:_NAMED_FILES] + ["…"] * (len(names) > _NAMED_FILES))
            self._tell(f"Skipped {counted(len(left_out.files), 'file')} in no log format: {shown}")
        if left_out.repeated_tasks:
            repeats = counted(left_out.repeated_tasks, "task")
            self._tell(f"Skipped {repeats} that another of these files holds too.")
        if left_out.running_tasks:
            self._tell(f"Skipped {counted(left_out.running_tasks, 'task')} still running.")
        if left_out.unanswered_conversations:
            unanswered = counted(left_out.unanswered_conversations, "conversation")
            self._tell(f"Skipped {unanswered} in which no model replied.")
        if self._error_count:
            rest = " The rest was read." if self._task_count else ""
            self._tell(f"{counted(self._error_count, 'error')} above.{rest}", "red")
            if self._task_count and self._console.is_terminal:  # It has scrolled away by now.
                self._tell(f"The first: {self._first_error}", "red")
            raise typer.Exit(2)
        if not left_out.has_seen_log:
            raise InputError(
                "found no logs in a known format (docs/logs.md lists them)",
                ", ".join(map(str, self.paths)),
            )
        if not (self._task_count or left_out.running_tasks):
            raise InputError(
                "holds no task. The format is known, but no model replies in it.",
                ", ".join(map(str, self.paths)),
            )

    def _tell(self, text: str, style: str = "dim") -> None:
        self._console.print(plain(text, style), soft_wrap=True)

    @contextmanager
    def _progress_bar(self, doing: str) -> Iterator[Callable[[int], None] | None]:
        if not self._console.is_terminal:
            yield None
            return
        from rich.progress import DownloadColumn, Progress

        columns = (*Progress.get_default_columns(), DownloadColumn())
        # Redirecting would send the rows of `--json` to the bar's stream, unless both are a screen.
        shares_screen = sys.stdout.isatty()
        with Progress(
            *columns, console=self._console, transient=True, redirect_stdout=shares_screen
        ) as progress:
            bar = progress.add_task(doing, total=total_bytes(self.paths) or None)
            yield lambda count: progress.advance(bar, count)
