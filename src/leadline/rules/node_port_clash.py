"""Two Services of the release want the same node port.

Each passes its dry run, since the port is free today. The second one fails.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.objects import Ref, dig, entries
from leadline.rules.common import commands, timeline
from leadline.rules.common.problem import Judgement, Problem, manual

FAMILY = "invalid-object"


def judge(e: Evidence) -> Iterator[Judgement]:
    holders: dict[int, Ref] = {}
    for _, write in timeline.writes_of(e, "", "Service"):
        holders = {port: ref for port, ref in holders.items() if ref != write.ref}
        # From the chart, because a dry run invents the ports that the chart leaves open.
        asked = [port.get("nodePort") for port in entries(write.desired, "spec", "ports")]
        for port in (
            asked if dig(write.desired, "spec", "type") in ("NodePort", "LoadBalancer") else ()
        ):
            if isinstance(port, int) and port and holders.setdefault(port, write.ref) != write.ref:
                yield Problem(
                    subject=write.ref,
                    summary=(
                        f"{write.ref} wants node port {port}, which {holders[port]} takes first"
                    ),
                    source=write.source,
                    fix=manual(
                        "Give one of them another port, or none.", commands.show(e, "values")
                    ),
                )
