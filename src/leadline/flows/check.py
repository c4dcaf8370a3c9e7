"""`leadline check`: will this upgrade succeed?"""

from collections.abc import Mapping

from leadline.flows.judging import Found, judge
from leadline.flows.publish import Disclosure, Examined, publish
from leadline.flows.session import Session, open_session
from leadline.model.intent import Intent
from leadline.model.progress import Progress, quiet
from leadline.model.report import Report, Verified
from leadline.model.steps import Assumption

MAX_ROUNDS = 12


def check(
    intent: Intent,
    env: Mapping[str, str],
    *,
    helm_version: str | None = None,
    read_only: bool = False,
    disclosure: Disclosure = Disclosure(),  # noqa: B008
    progress: Progress = quiet,
) -> Report:
    with open_session(
        intent, env=env, helm_version=helm_version, read_only=read_only, progress=progress
    ) as session:
        return publish(session, examine(session), disclosure)


def examine(session: Session) -> Examined:
    """Helm stops at its first blocker. Assume each one's remedy and run again, to find them all."""
    assumed: list[Assumption] = []
    blockers: dict[object, Found] = {}
    verified: dict[object, Verified] = {}
    for _ in range(MAX_ROUNDS):
        evidence, prober = session.gather(tuple(assumed))
        session.shadow.progress("Judging")
        judged = judge(evidence, prober, session.shadow.pool)
        now = {found.key: found for found in reversed(judged.found) if found.blocks}
        for key, (_, problem) in blockers.items():
            fix = problem.fix
            if fix.provable and (fix.steps or fix.assume) and key not in now:
                # A dry run that leaves a gap, or a Helm that stops early, has proved nothing.
                if not (evidence.transcript.error or evidence.read_only):
                    verified[key] = "tried"
            elif fix.steps and not fix.provable:
                verified[key] = "modelled"
        blockers |= now
        wanted = [a for _, problem in now.values() for a in problem.fix.steps + problem.fix.assume]
        before = len(assumed)
        for assumption in wanted + judged.supposed:
            if assumption not in assumed:
                assumed.append(assumption)
        if len(assumed) == before:
            break
    # Warnings come from the last round alone: it is the one that saw the whole upgrade.
    others = {f.key: f for f in reversed(judged.found) if f.key not in blockers}
    found = [*reversed(blockers.values()), *reversed(others.values())]
    return Examined(evidence, found, verified, judged.unchecked)
