"""What every command that prints a report shares: its options, progress, and exit code."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from leadline.model.progress import Progress, quiet

if TYPE_CHECKING:
    from leadline.model.report import Report

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "-o",
        "--output",
        # `table` and `yaml` are Helm's own words, so that its command lines work unchanged.
        type=click.Choice(["text", "json", "yaml", "table"]),
        metavar="text|json|yaml",
        default="text",
        help="The report's format.",
    ),
    click.option(
        "--fail-on",
        type=click.Choice(["blocker", "warning"]),
        default="blocker",
        help="The least severity that gives exit code 2.",
    ),
    click.option("--no-color", is_flag=True, help="No colour, even on a terminal."),
)


def report_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def colour(no_color: bool) -> bool | None:
    """None leaves it to click, which colours only a terminal."""
    return False if no_color or os.environ.get("NO_COLOR") else None


def show(report: Report, output: str, fail_on: str, no_color: bool) -> int:
    """Prints the report and returns the exit code."""
    from leadline.report.json import as_json, as_yaml
    from leadline.report.text import as_text

    render = {"json": as_json, "yaml": as_yaml}.get(output, as_text)
    click.echo(render(report), nl=False, color=colour(no_color))
    if report.run and report.run.outcome != "planned":
        return {"succeeded": 0, "refused": 2, "failed": 4}[report.run.outcome]
    if any(finding.severity in ("blocker", fail_on) for finding in report.findings):
        return 2
    return 3 if report.verdict == "unknown" else 0


@contextmanager
def watching() -> Iterator[Progress]:
    """Progress on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield quiet
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.SpinnerColumn(), bars.TextColumn("{task.description}", markup=False))
    with bars.Progress(
        *columns,
        bars.BarColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def update(doing: str, done: int = 0, total: int | None = None) -> None:
            if not doing:
                bar.stop()
                return
            bar.start()
            text = f"{doing} ({done})" if done and total is None else doing
            bar.tasks[task].total = total
            bar.update(task, description=text, completed=done)

        yield update
