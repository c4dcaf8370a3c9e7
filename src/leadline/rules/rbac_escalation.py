"""The chart has a role or binding that grants more than the account itself holds.

Kubernetes refuses that, unless the account has the `escalate` or `bind` verb. Grant it the listed
permissions, or turn the chart's RBAC objects off and have an administrator create them.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.rules.common import commands
from leadline.rules.common.problem import Judgement, manual
from leadline.rules.common.refusals import refused

FAMILY = "rbac"


def judge(e: Evidence) -> Iterator[Judgement]:
    for refusal in refused(e, "escalation"):
        fields = refusal.symptom.fields
        yield refusal.problem(
            f"{refusal.write.ref} grants permissions that {fields['user']} does not hold",
            manual(
                "Have an administrator grant these permissions, or create the object.",
                *commands.show_template(e, refusal.write.source),
            ),
            *fields["message"].splitlines(),
        )
