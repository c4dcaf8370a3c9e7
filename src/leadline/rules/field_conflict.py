"""Server-side apply would change a field that another manager owns.

The manager may be a person's `kubectl edit`, an autoscaler or an operator. If it is a controller,
stop rendering the field. `--force-conflicts` takes every contested field in the release, and so
also reverts hotfixes and injected CA bundles that you did not look at.
"""

import re
from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.model.intent import Flag
from leadline.rules.common import commands
from leadline.rules.common.problem import Fix, Judgement, listed, manual
from leadline.rules.common.refusals import refused

FAMILY = "field-conflict"


def judge(e: Evidence) -> Iterator[Judgement]:
    for refusal in refused(e, "field-conflict"):
        owned: dict[str, list[str]] = {}
        for cause in refusal.answer.causes:
            manager = re.search(r'"(.*?)"', str(cause.get("message")))
            owned.setdefault(manager[1] if manager else "?", []).append(str(cause.get("field")))
        write = refusal.write
        look = commands.kubectl_on(e, "get", write.ref, "-o", "yaml", "--show-managed-fields")
        if write.stage == "manifest" or write.stage == "crds":
            advice = (
                "Render the live value, or stop rendering the field. Or take it from that manager."
            )
            fix = Fix("disruptive", advice, (look, commands.upgrade(e, Flag("force-conflicts"))))
        else:
            fix = manual(
                "Render the live value: --force-conflicts does not reach this object.", look
            )
        yield refusal.problem(
            f"{write.ref} has fields that {listed(list(owned))} manages, and the chart sets "
            "differently",
            fix,
            *(f"{manager} owns {listed(paths, 10)}" for manager, paths in owned.items()),
        )
