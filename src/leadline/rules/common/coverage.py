"""Says what a round did not check."""

from collections import defaultdict
from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.report import Unchecked
from leadline.model.steps import Readable
from leadline.rules.common import refusals, timeline, workloads
from leadline.rules.common.problem import counted, listed


def interrupted(e: Evidence) -> str:
    """Why Helm's error says nothing about the upgrade, if that is so."""
    symptom = refusals.stopped(e)
    if symptom is None:
        return ""
    if symptom.kind == "forbidden" and e.read_only:
        return f"this account may not {symptom.fields['verb']} {symptom.fields['resource']}"
    for read in e.transcript.failed_reads:
        passing = read.answer.status == 429 or read.answer.status >= 500
        if passing and not symptom.kind.startswith("webhook"):
            return f"the server failed a read ({read.answer.status}): {read.answer.message}"
    return ""


def unchecked(e: Evidence) -> Iterator[Unchecked]:
    if why := interrupted(e):
        yield Unchecked("the upgrade", why, decisive=True)
    elif e.transcript.error:
        yield Unchecked("what Helm would do next", "it stops at a blocker that has to go first")

    gaps: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for write in e.transcript.writes:
        if write.outcome.gap:
            gaps[write.outcome.gap, write.outcome.decisive][str(write.ref)] = None
    for item in refusals.unjudged(e):
        gaps[item.why, item.decisive][item.what] = None
    for assumed in e.assumed:
        if isinstance(assumed, Readable):
            gaps["this account may not read the live object", True][str(assumed.ref)] = None
    for (why, decisive), names in gaps.items():
        yield Unchecked(listed(list(names)), why, decisive)

    programs = [hook for hook in timeline.running_hooks(e) if hook.ref.kind in ("Job", "Pod")]
    if programs:
        names_of = listed([str(hook.ref) for hook in programs])
        yield Unchecked(f"whether hooks succeed: {names_of}", "a check runs no containers")
    if changing := [w for w in workloads.starting(e) if not w.hook]:
        what = f"whether the Pods of {counted(len(changing), 'workload')} become ready"
        yield Unchecked(what, "a check pulls no images and runs no containers")
