"""The report for a terminal. Commands are never wrapped, so that they can be pasted."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator

from click import style

from leadline.model.report import Change, Finding, PastRun, Remedy, Report, Run, Unchecked
from leadline.report.tree import tree

_MARKS = {"blocker": ("✗", "red"), "warning": ("!", "yellow"), "note": ("·", "cyan")}
_ACTIONS = {
    "create": ("+", "green", "to create"),
    "change": ("~", "yellow", "to change"),
    "delete": ("-", "red", "to delete"),
    "hook": ("↻", "cyan", "to run as hooks"),
}
_VERIFIED = {
    "tried": "; the shadow run gets past this with it applied",
    "modelled": "; modelled, since no dry run can show it",
    None: "",
}
_WIDTH = 100
_LISTED = 20
# Control characters, and those that reorder text: what a chart or server says stays text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], text)


def _one_line(text: str) -> str:
    return inert(text).replace("\n", "\\n")


def as_text(report: Report) -> str:
    """With colour codes, which `click.echo` strips where they are not wanted."""
    if report.runs is not None:
        return "".join(f"{_one_line(line)}\n" for line in _past_runs(report.runs))
    sections = [
        _heading(report),
        tree(report.chain, _one_line),
        *map(_finding, report.findings),
        _changes(report.changes),
        _unchecked(report.unchecked),
        _run(report.run),
        [_verdict(report)],
    ]
    return "\n\n".join(text for lines in sections if (text := "\n".join(lines))) + "\n"


def _wrapped(text: str, indent: str) -> Iterator[str]:
    for line in inert(text).splitlines():
        yield textwrap.fill(
            line,
            _WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )


def _heading(report: Report) -> Iterator[str]:
    if report.release:
        release = f"Release {report.release.name} in namespace {report.release.namespace}"
        yield _one_line(release + (f", with Helm {report.helm}" if report.helm else ""))
    for cluster in filter(None, (report.cluster, *report.clusters)):
        yield _one_line(
            f"Context {cluster.context}: {cluster.server}, Kubernetes {cluster.version}"
        )


def _finding(finding: Finding) -> Iterator[str]:
    mark, colour = _MARKS[finding.severity]
    context = f"[{finding.context}] " if finding.context else ""
    headline = style(_one_line(context + finding.summary), bold=True)
    yield f"{style(mark, colour, bold=True)} {headline}   {style(finding.rule, dim=True)}"
    if place := finding.location:
        yield style(_one_line(f"  {place.file}:{place.line}"), dim=True)
    if finding.evidence:
        yield ""
    for line in finding.evidence:
        yield from _wrapped(line, "  ")
    yield ""
    yield from _remedy(finding.remedy)


def _remedy(remedy: Remedy) -> Iterator[str]:
    yield from _wrapped(
        f"Fix ({remedy.safety}{_VERIFIED[remedy.verified]}): {remedy.summary}", "  "
    )
    if remedy.automatic and remedy.automatic not in remedy.commands:
        yield style(f"    {_one_line(remedy.automatic)}", "cyan")
        yield from ["  or by hand:"] * bool(remedy.commands)
    for command in remedy.commands:
        yield style(f"    {_one_line(command)}", "cyan")


def _changes(changes: tuple[Change, ...]) -> Iterator[str]:
    if not changes:
        return
    counts = Counter[str](change.action for change in changes)
    totals = [
        f"{counts[action]} {words}" for action, (*_, words) in _ACTIONS.items() if counts[action]
    ]
    yield style(f"Changes: {', '.join(totals)}", bold=True)
    detailed = any(change.fields for change in changes)
    # Every deletion is listed, however long the list is.
    shown = [c for at, c in enumerate(changes) if detailed or at < _LISTED or c.action == "delete"]
    for change in shown:
        mark, colour, _ = _ACTIONS[change.action]
        yield f"  {style(mark, colour)} {_one_line(str(change.subject))}"
        for field in change.fields:
            before = "" if change.action == "create" else f"{field.before or '(not set)'} → "
            yield _one_line(f"      {field.path}: {before}{field.after or '(removed)'}")
    if len(shown) < len(changes):
        yield f"  … and {len(changes) - len(shown)} more (--diff lists them all)"


def _unchecked(unchecked: tuple[Unchecked, ...]) -> Iterator[str]:
    if unchecked:
        yield style("Not checked:", bold=True)
    for item in unchecked:
        mark = "?" if item.decisive else "·"
        yield from _wrapped(f"{mark} {item.what}: {item.why}", "  ")


def _past_runs(runs: tuple[PastRun, ...]) -> Iterator[str]:
    rows = [("RUN", "COMMAND", "RELEASE", "CONTEXT", "OBJECTS", "OUTCOME")]
    for run in runs:
        release = f"{run.release.namespace}/{run.release.name}"
        rows.append((run.id, run.command, release, run.context, str(run.objects), run.outcome))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _run(run: Run | None) -> Iterator[str]:
    if run is None:
        return
    if run.repairs:
        yield style("Repairs:" if run.outcome == "succeeded" else "Plan:", bold=True)
    for number, repair in enumerate(run.repairs, 1):
        lacks = "" if repair.needs in (None, "manual") else f"; needs {repair.needs}"
        about = f"{repair.subject}: " if repair.subject else ""
        yield from _wrapped(f"{number}. {about}{repair.summary} ({repair.safety}{lacks})", "  ")
        yield from (style(f"       {_one_line(step)}", dim=True) for step in repair.steps)
    for note in run.notes:
        text, *commands = note.split("\n")
        yield from _wrapped(text, "")
        yield from (style(f"    {_one_line(command)}", "cyan") for command in commands)
    if run.journal:
        yield _one_line(f"Journal (it holds Secrets): {run.journal}")


def _verdict(report: Report) -> str:
    if report.run:
        outcome = report.run.outcome
        tone = {"succeeded": "green", "planned": "cyan"}.get(outcome, "red")
        return style(_one_line(f"{outcome.upper()}: {report.run.summary}"), tone, bold=True)
    counts = Counter(finding.severity for finding in report.findings)
    totals = ", ".join(f"{n} {severity}{'s' * (n != 1)}" for severity, n in counts.items())
    words, colour = {
        "pass": ("PASS: nothing that was checked stops the upgrade", "green"),
        "fail": ("FAIL: the upgrade would fail", "red"),
        "unknown": (
            "UNKNOWN: no blocker found, but what is marked ? could not be checked",
            "yellow",
        ),
    }[report.verdict]
    if report.basis == "state" and report.verdict != "unknown":
        failed = report.verdict == "fail"
        words = (
            "FAIL: Helm or a controller fails" if failed else "PASS: nothing that was read fails"
        )
    if report.basis == "text":
        failed = report.verdict == "fail"
        words = "FAIL: the text shows a failure" if failed else "No failure found in this text"
        colour = "red" if failed else "cyan"
    return style(words, colour, bold=True) + (f" ({totals})" if totals else "")
