"""The report. Its JSON form is a contract: fields may be added, never renamed or removed."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from leadline.model.objects import Ref

Verdict = Literal["pass", "fail", "unknown"]
Severity = Literal["blocker", "warning", "note"]
Safety = Literal["safe", "disruptive", "manual"]
RunOutcome = Literal["planned", "refused", "succeeded", "failed"]
Verified = Literal["tried", "modelled"]
# Root causes come first: reports list findings in this order.
Family = Literal[
    "cluster-unreachable",
    "chart-source",
    "values-source",
    "release-stuck",
    "kube-version",
    "values-schema",
    "render-error",
    "namespace",
    "rbac",
    "removed-api",
    "missing-crd",
    "stale-crd",
    "ownership",
    "release-too-large",
    "immutable-field",
    "field-conflict",
    "invalid-object",
    "admission-denied",
    "webhook-unreachable",
    "webhook-tls",
    "quota",
    "data-loss",
    "hook-failed",
    "unrecognised",
    "timeout",
    "dependency",
    "retries-exhausted",
]


class ReleaseName(Struct, frozen=True):
    name: str
    namespace: str


class Location(Struct, frozen=True):
    file: str
    line: int = 1


class Remedy(Struct, frozen=True, kw_only=True):
    safety: Safety
    summary: str
    commands: tuple[str, ...] = ()
    verified: Verified | None = None
    """`tried`: a shadow run got past the finding with it. `modelled`: no dry run can show it."""
    automatic: str | None = None
    """The leadline command that carries it out."""


class Finding(Struct, frozen=True, kw_only=True):
    rule: str
    family: Family
    severity: Severity
    context: str | None = None
    """Its cluster, in a report about several."""
    release: ReleaseName | None = None
    subject: Ref | None = None
    summary: str
    evidence: tuple[str, ...] = ()
    location: Location | None = None
    remedy: Remedy


class Unchecked(Struct, frozen=True):
    what: str
    why: str
    decisive: bool = False
    """The server should have judged this and did not, so the verdict cannot be `pass`."""


class FieldChange(Struct, frozen=True):
    path: str
    before: str | None
    after: str | None


class Change(Struct, frozen=True, kw_only=True):
    action: Literal["create", "change", "delete", "hook"]
    subject: Ref
    fields: tuple[FieldChange, ...] = ()


class ClusterName(Struct, frozen=True):
    context: str
    server: str
    version: str


class Repair(Struct, frozen=True, kw_only=True):
    """One item of a plan."""

    rule: str
    subject: Ref | None
    safety: Safety
    summary: str
    steps: tuple[str, ...] = ()
    needs: str | None = None
    """What it lacks: a flag that would permit it, or `manual`. None if it may run."""


class Run(Struct, frozen=True, kw_only=True):
    """What `upgrade`, `fix` or `undo` did, or would do."""

    outcome: RunOutcome
    """`refused` wrote nothing; `failed` wrote something."""
    summary: str
    repairs: tuple[Repair, ...] = ()
    notes: tuple[str, ...] = ()
    id: str | None = None
    journal: str | None = None


class Link(Struct, frozen=True):
    """A row of the tree that leads from what fails down to the root causes."""

    depth: int
    subject: Ref
    status: str
    causes: tuple[str, ...]
    """The rules of the root causes that lie here."""
    repeated: bool = False
    """An earlier row has it already, with all that is beneath it."""
    context: str | None = None


class PastRun(Struct, frozen=True, kw_only=True):
    """A run that has a journal."""

    id: str
    started: datetime
    command: str
    release: ReleaseName
    context: str
    server: str
    outcome: str
    objects: int
    """How many it wrote to, apart from Helm's own writes."""


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    verdict: Verdict
    basis: Literal["cluster", "text", "state"] = "cluster"
    """What was examined. Of a text, `pass` says only that it shows no failure; of a
    cluster's state, that nothing in it fails now."""
    release: ReleaseName | None = None
    cluster: ClusterName | None = None
    clusters: tuple[ClusterName, ...] = ()
    """In place of `cluster`, in a report about several."""
    helm: str | None = None
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    changes: tuple[Change, ...] = ()
    chain: tuple[Link, ...] = ()
    run: Run | None = None
    runs: tuple[PastRun, ...] | None = None
    """Only from `undo --list`."""
