"""The last part of `leadline upgrade`: run Helm, verify, and put things back if it failed."""

from typing import NamedTuple

from leadline.flows.postmortem import Witness
from leadline.flows.publish import Examined, redactor_for
from leadline.flows.session import Session
from leadline.helm.arguments import connection_flags
from leadline.helm.binary import error_of
from leadline.model.errors import LeadlineError
from leadline.model.release import Release
from leadline.model.report import Finding
from leadline.repair.changes import changes, is_same
from leadline.repair.helm_run import run_helm
from leadline.repair.journal import HelmEnded, HelmStarted, Seen
from leadline.repair.restore import obstacle, restore
from leadline.repair.writer import Writer
from leadline.rules.common import timeline


class Deployed(NamedTuple):
    succeeded: bool
    summary: str
    findings: tuple[Finding, ...] = ()
    """Why it failed."""
    notes: tuple[str, ...] = ()


def deploy(session: Session, writer: Writer, examined: Examined) -> Deployed:
    intent, shadow, journal = session.intent, session.shadow, writer.journal
    before, current = examined.evidence.history.last, examined.evidence.history.current
    revision = before.revision if before else 0
    # A pulled chart is deployed as it was checked, even if a newer version has appeared since.
    chart = shadow.inputs.chart if shadow.inputs.pulled else intent.chart
    flags = [*shadow.inputs.flags(intent), *connection_flags(intent.connection)]
    argv = [shadow.helm, "upgrade", *map(str, flags), "--", intent.release, chart]
    witness = Witness(session, redactor_for(session, examined.evidence))

    shadow.progress("")
    writer.confirm_lock()
    journal.add(HelmStarted(revision, current.revision if current else 0))
    finished = run_helm(argv, shadow.env, shadow.inputs.stdin, journal, witness.look)
    last = session.history(writer.client.cluster, shadow.real).last
    journal.add(HelmEnded(last.revision if last else 0))
    for change in changes(journal):
        journal.add(Seen(change.ref, writer.client.get(change.ref)))

    if finished.code:
        try:
            error = error_of(finished)
        except LeadlineError as unusual:
            error = str(unusual)
        state = f"revision {last.revision} is {last.status}" if last else "there is no release"
        return Deployed(False, f"Helm failed, and {state}", witness.findings(error))
    return _verified(writer, examined, last, revision)


def _verified(writer: Writer, examined: Examined, last: Release | None, before: int) -> Deployed:
    if last is None or last.revision <= before or last.status != "deployed":
        return Deployed(False, "Helm reported success, but no new revision is deployed")
    rendered = timeline.rendered(examined.evidence)
    for change in changes(writer.journal):
        if change.after is None and change.ref.identity in rendered and change.ref.kind != "Job":
            return Deployed(False, f"Helm reported success, but {change.ref} is missing")
    return Deployed(True, f"revision {last.revision} is deployed")


def put_back(writer: Writer) -> list[str]:
    """Restores a staged webhook, and whatever has been removed. Other repairs are harmless."""
    notes, wanted = [], []
    for change in changes(writer.journal):
        current = writer.expected[change.ref.identity] = writer.client.get(change.ref)
        # An object that was adopted is deleted when --atomic rolls back.
        lost = change.before is not None and current is None
        if not (change.staged or change.removed or lost):
            continue
        if not change.is_ours(current):
            notes.append(f"{change.ref} is not put back, as someone else has changed it.")
        elif why := obstacle(writer.client, change, current):
            notes.append(why)
        elif change.staged or not is_same(current, change.before):
            wanted.append(change)
    if failures := restore(writer, wanted):
        return notes + failures
    names = ", ".join(str(change.ref) for change in wanted)
    return notes + [f"Put back as before the run: {names}."] * bool(wanted)
