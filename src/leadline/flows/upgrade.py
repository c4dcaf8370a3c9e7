"""`leadline upgrade` and `fix`: check, plan, ask, repair, check again, run Helm, verify."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from msgspec import structs

from leadline.flows.check import examine
from leadline.flows.deploy import Deployed, deploy, put_back
from leadline.flows.plan import Permits, Plan, make_plan
from leadline.flows.publish import Examined, publish, redactor_for
from leadline.flows.repairing import interrupted_run, left_pending, writing
from leadline.flows.session import Options, Session, open_session
from leadline.model import record
from leadline.model.errors import ClusterUnreachable, LeadlineError
from leadline.model.intent import Intent
from leadline.model.objects import Json, Ref
from leadline.model.progress import Progress, quiet
from leadline.model.report import ReleaseName, Report, Run, RunOutcome
from leadline.model.steps import AwaitRollout, Delete
from leadline.repair import pinning
from leadline.repair.changes import changes, has_changed_anything
from leadline.repair.client import Client, RepairError
from leadline.repair.journal import Ended, Journal, folder_for
from leadline.repair.writer import Writer, await_rollout
from leadline.rules.common import commands, restarts
from leadline.rules.common.problem import counted

_SETTLING_CHECKS = 3


@dataclass(frozen=True)
class Order:
    runs_helm: bool
    permits: Permits
    journal: str | None
    ask: Callable[[Report], bool]


def upgrade(
    intent: Intent,
    env: Mapping[str, str],
    options: Options,
    order: Order,
    progress: Progress = quiet,
) -> Report:
    with open_session(intent, env, options, progress) as session:
        client = Client(session.transport, session.shadow.real)
        release = ReleaseName(session.intent.release, session.intent.namespace)
        folder, cluster = folder_for(order.journal), client.identify(release.namespace)
        if resumed := interrupted_run(folder, release, cluster):
            _pick_up(session, client, resumed)

        examined = examine(session)
        if not intent.chart and examined.evidence.history.last is None:
            raise LeadlineError(f"found no release {release.name} in namespace {release.namespace}")
        plan = make_plan(examined.found, order.permits, order.runs_helm)
        report = publish(session, examined)
        run = Run(outcome="planned", summary=_proposal(plan, order), repairs=tuple(plan.repairs))
        if intent.has("dry-run") and intent.values_of("dry-run")[-1] != "none":
            return structs.replace(report, run=run)
        if plan.lacking:
            return _ended(report, run, "refused", f"nothing was written; {run.summary}")
        if not (order.runs_helm or plan.all_steps):
            done: RunOutcome = "planned" if report.verdict == "unknown" else "succeeded"
            return structs.replace(report, run=Run(outcome=done, summary="nothing needs repair"))
        if not order.ask(structs.replace(report, run=run)):
            return _ended(report, run, "refused", "nothing was written; confirm, or pass --yes")

        command = "upgrade" if order.runs_helm else "fix"
        journal = resumed or Journal.begin(folder, command, release, cluster)
        already = len(journal.entries)
        try:
            with writing(
                client, journal, session.storage.kind, intent.timeout or 300, progress
            ) as writer:
                _confirm_plan(session, writer, plan)
                return _carry_out(
                    session, writer, plan, order, examined, structs.replace(report, run=run)
                )
        except RepairError as error:
            if len(journal.entries) > already:
                raise
            return _ended(report, run, "refused", f"nothing was written; {error}")


def _ended(report: Report, run: Run, outcome: RunOutcome, summary: str) -> Report:
    return structs.replace(report, run=structs.replace(run, outcome=outcome, summary=summary))


def _proposal(plan: Plan, order: Order) -> str:
    if flags := [repair.needs for repair in plan.lacking if repair.needs != "manual"]:
        wanted = f"this needs {' '.join(dict.fromkeys(map(str, flags)))}"
        return wanted + ", and a fix by hand" * (len(flags) < len(plan.lacking))
    if plan.lacking:
        return f"{counted(len(plan.lacking), 'finding')} can only be fixed by hand"
    return counted(len(plan.all_steps), "repair step") + ", then helm upgrade" * order.runs_helm


def _pick_up(session: Session, client: Client, journal: Journal) -> None:
    """Lets the check see where an interrupted run was heading."""
    for change in changes(journal):
        if change.staged and change.ref.group == "apps" and client.get(change.ref):
            session.shadow.progress(f"Waiting for {change.ref}, which an earlier run changed")
            with suppress(RepairError):
                await_rollout(client, change.ref, session.intent.timeout)
    session.forget()
    if left_pending(journal, session.history(session.shadow.cluster, session.shadow.real).last):
        session.options = replace(session.options, abandoned_after=timedelta.min)


def _confirm_plan(session: Session, writer: Writer, plan: Plan) -> None:
    """Under the lock and before the first write: is everything still as the check saw it?"""
    checked, discovery = session.shadow.cluster, session.shadow.real
    then = session.history(checked, discovery)
    now = session.history(writer.client.cluster, discovery)
    if (then.last and then.last.stored) != (now.last and now.last.stored):
        raise RepairError("the release has changed since it was checked; run this again")
    records = {Ref.of(r.stored): r.stored for r in (then.last, then.current) if r and r.stored}
    for ref in {step.ref for step in plan.all_steps}:
        planned: Json | None = records.get(ref)
        if (kind := discovery.nearest(ref)) and not record.is_record(ref):
            planned = checked.read(kind.path(ref.namespace, ref.name)).decoded().value
        writer.expected[ref.identity] = planned
        writer.as_planned(ref)


def _carry_out(
    session: Session, writer: Writer, plan: Plan, order: Order, examined: Examined, planned: Report
) -> Report:
    journal, report, run = writer.journal, planned, planned.run
    assert run is not None
    run = structs.replace(run, id=journal.header.run, journal=str(journal.path))
    staged = {change.ref for change in changes(journal) if change.staged}
    staged |= {step.ref for step in plan.all_steps if isinstance(step, AwaitRollout)}
    notes = list(restarts.notes(examined.evidence, staged)) if order.runs_helm else []
    try:
        if plan.all_steps:
            _repair(session, writer, plan)
            examined = _check_again(session, order, settling=bool(plan.stagings))
            report = publish(session, examined)
            if _unmet(examined, order):
                raise RepairError("the check after the repairs still finds a blocker")
        result = deploy(session, writer, examined) if order.runs_helm else _repaired(session, plan)
    except (LeadlineError, KeyboardInterrupt) as error:
        cause = redactor_for(session, examined.evidence).clean(str(error)) or "interrupted"
        result = Deployed(False, cause, report.findings)

    if not (result.succeeded or has_changed_anything(journal)):
        journal.add(Ended("failed"))
        report = structs.replace(report, findings=result.findings)
        return _ended(report, run, "refused", f"nothing was written; {result.summary}")
    notes = [*(notes if result.succeeded else ()), *result.notes]
    try:
        if not result.succeeded:
            notes += put_back(writer)
        journal.add(Ended("succeeded" if result.succeeded else "failed"))
    except ClusterUnreachable:
        notes.append("Nothing could be put back. Run this command again to finish, or undo it.")
    if changes(journal):
        notes.append(
            f"To undo the repairs:\n{commands.undo(session, journal.header.run, order.journal)}"
        )
    findings = report.findings if result.succeeded else result.findings
    return structs.replace(
        report,
        verdict="fail" if not result.succeeded else "pass" if order.runs_helm else report.verdict,
        findings=findings,
        run=structs.replace(
            run,
            outcome="succeeded" if result.succeeded else "failed",
            summary=result.summary,
            notes=(*writer.notes, *notes),
        ),
    )


def _repair(session: Session, writer: Writer, plan: Plan) -> None:
    for step in plan.steps:
        writer.carry_out(step)
    for staging in plan.stagings:
        for step in staging.steps:
            writer.carry_out(step, staged=True)
    if plan.pins:
        shadow = session.shadow
        flags, shadow.env = pinning.install(
            plan.pins, session.intent, shadow.helm, shadow.version, shadow.env, shadow.scratch
        )
        session.intent = session.intent.reflagged(flags.add, flags.drop)


def _check_again(session: Session, order: Order, settling: bool) -> Examined:
    """The API server keeps talking to a webhook's old Pods for a moment after they are replaced."""
    for attempt in range(_SETTLING_CHECKS if settling else 1):
        time.sleep(2 * attempt)
        session.forget()
        examined = examine(session)
        if not _unmet(examined, order):
            break
    return examined


def _unmet(examined: Examined, order: Order) -> bool:
    lacking = make_plan(examined.found, order.permits, order.runs_helm).lacking
    return any(found.blocks for found in examined.found) or any(
        repair.rule == "deletes-data" for repair in lacking
    )


def _repaired(session: Session, plan: Plan) -> Deployed:
    gone = [str(step.ref) for step in plan.steps if isinstance(step, Delete)]
    notes = []
    if gone:
        notes.append(
            f"Until you upgrade, these are missing: {', '.join(gone)}.\n{commands.upgrade(session)}"
        )
    return Deployed(True, f"{counted(len(plan.repairs), 'repair')} made", notes=tuple(notes))
