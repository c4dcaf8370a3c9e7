"""The release's stored manifest has an API version that the cluster no longer serves.

Helm builds the old manifest to compare it with the new one, so no chart version or value helps. The
record has to be rewritten: to a served version, or without the object if its kind is gone. That
changes no live object. Deleting the release's Secrets would lose its history and values.
"""

import re
from collections.abc import Iterator

import msgspec

from leadline.model.evidence import Evidence
from leadline.model.kinds import is_built_in
from leadline.model.manifest import objects_in, parts
from leadline.model.objects import Ref
from leadline.rules.common import commands, timeline
from leadline.rules.common.problem import Fix, Judgement, Problem
from leadline.rules.common.records import edit, edit_commands

FAMILY = "removed-api"


def judge(e: Evidence) -> Iterator[Judgement]:
    current = e.history.current
    if not (current and e.transcript.error):
        return
    gone = [doc for doc in timeline.previous(e).values() if _is_gone(e, doc.ref)]
    if not gone:
        return
    manifest = "".join(_rewritten(e, part) for part in parts(current.record["manifest"]))
    step = edit(current, {"manifest": manifest})
    for doc in gone:
        ref, served = doc.ref, _successor(e, doc.ref)
        by_hand: tuple[str, ...] = ()
        if served:
            sed = rf"s#apiVersion: {re.escape(ref.api_version)}(\\nkind: {ref.kind}\\n)#apiVersion: {served}\1#g"
            by_hand = edit_commands(e, current, sed)
        if is_built_in(ref):
            plugin = commands.helm(e, "mapkubeapis", e.intent.release)
            by_hand = (commands.backup(e, step.ref), plugin)
        action = f"Rewrite it to {served} in" if served else "Remove it from"
        yield Problem(
            subject=ref,
            summary=f"The stored release has {ref} as {ref.api_version}, which is no longer served",
            evidence=(
                f"Helm cannot build revision {current.revision}'s manifest, whatever the new chart has.",
            ),
            fix=Fix("safe", f"{action} the stored manifest.", by_hand, steps=(step,)),
        )


def _is_gone(e: Evidence, ref: Ref) -> bool:
    """A silent API may come back, and so may a CRD that the new chart needs too."""
    wanted = any(d.ref.identity[:2] == ref.identity[:2] for d in timeline.rendered(e).values())
    awaited = wanted and not is_built_in(ref) and not e.discovery.versions(ref)
    return not (e.discovery.find(ref) or ref.api_version in e.discovery.silent or awaited)


def _successor(e: Evidence, ref: Ref) -> str:
    """The version that the new chart uses, if it is served; otherwise the preferred one."""
    for doc in timeline.rendered(e).values():
        if doc.ref.identity[:2] == ref.identity[:2] and e.discovery.find(doc.ref):
            return doc.ref.api_version
    kind = e.discovery.nearest(ref)
    return kind.api_version if kind else ""


def _rewritten(e: Evidence, part: str) -> str:
    objects = list(objects_in(part))
    if not any(_is_gone(e, Ref.of(obj)) for obj in objects):
        return part
    comments = "".join(re.findall(r"^# Source: .*\n", part, re.MULTILINE)[:1])
    documents = []
    for obj in objects:
        ref = Ref.of(obj)
        version = _successor(e, ref) if _is_gone(e, ref) else ref.api_version
        old_line = rf"^apiVersion:\s*[\"']?{re.escape(ref.api_version)}[\"']?"
        edited, found = re.subn(old_line, f"apiVersion: {version}", part, flags=re.MULTILINE)
        if version and found == 1 and len(objects) == 1:
            return edited
        if version:
            body = msgspec.json.encode({**obj, "apiVersion": version}).decode()
            documents.append(f"---\n{comments}{body}\n")
    return "".join(documents)
