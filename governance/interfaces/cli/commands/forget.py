"""Erase a subject's transcripts and comments, for good."""

from typing import Annotated

import typer

from governance.features.lifecycle.operations import ForgetRequest, forget_subject
from governance.interfaces.client import connect
from governance.interfaces.rendering.output import AsJson, plain, print_json_lines, terminal
from sidecar.settings import Settings

app = typer.Typer()


@app.command(help=__doc__)
def forget(
    subject: Annotated[str, typer.Option(help="As the agent gave it, in x-sidecar-subject.")],
    as_json: AsJson = False,
) -> None:
    with connect(Settings.load()) as client:
        done = client.call(forget_subject, ForgetRequest(subject=subject))
    console = terminal()
    if as_json:
        print_json_lines([done])
    else:
        records = done.content + done.held_content + done.comments + done.spooled
        console.print(
            f"Erased: content records {records}, dead letters"
            f" {done.dead_letters}, experiment folders {len(done.experiment_folders)}."
        )
        console.print(
            f"Task records that stay, since they hold no text: {done.tasks}."
            if done.tasks
            else "No task has this subject. Check its spelling and case, and SIDECAR_HASH_KEY."
        )
        for line in [*done.experiment_folders, done.kafka]:
            if line:
                console.print(plain(line))
        if not done.is_off_disk:
            console.print("Deleted bytes may still be on disk. Run this again.", style="yellow")
    raise typer.Exit(0 if done.is_off_disk else 1)
