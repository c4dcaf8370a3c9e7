"""A CRD in the cluster is older than the chart's objects need.

Helm never upgrades `crds/`. An object that uses a new version, field or allowed value is then
refused. Apply the new CRD; never delete the old one, which deletes every object of its kind. Where
the chart's CRD differs but nothing in the release depends on that, this is only a note.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.rules.common import crd_fixes, schemas
from leadline.rules.common.problem import Judgement, Problem, listed
from leadline.rules.common.refusals import refused
from leadline.rules.common.stale import is_stale
from leadline.rules.common.unserved import as_if_served, unserved

FAMILY = "stale-crd"


def judge(e: Evidence) -> Iterator[Judgement]:
    for doc in unserved(e, "old-crd"):
        served = listed([kind.api_version for kind in e.discovery.versions(doc.ref)])
        yield Problem(
            subject=doc.ref,
            summary=(
                f"{doc.ref} is rendered as {doc.ref.api_version}, which its CRD does not have yet"
            ),
            evidence=(f"The installed CRD serves {served}.",),
            source=doc.source,
            fix=crd_fixes.for_object(e, doc.ref, past=(as_if_served(e, doc.ref),)),
        )
    for refusal in filter(lambda r: is_stale(e, r), refused(e)):
        ref = refusal.write.ref
        summary = f"{ref} is refused by an outdated CRD"
        yield refusal.problem(summary, crd_fixes.for_object(e, ref), refusal.symptom.text)

    if e.installs and e.helm >= (4,):
        return  # Helm 4 applies crds/ on install, also over existing CRDs.
    for crd in schemas.shipped(e):
        live = e.get(crd.ref)
        if live.absent and not e.installs:
            summary, fix = (
                f"{crd.ref} is new in the chart, and Helm will not install it",
                crd_fixes.create(e, crd),
            )
        elif live.ok and crd_fixes.differs(crd, live.body):
            summary = f"{crd.ref} differs from the chart's, and Helm will not update it"
            fix = crd_fixes.update(e, crd, live.body)
        else:
            continue
        yield Problem(severity="note", subject=crd.ref, summary=summary, source=crd.source, fix=fix)
