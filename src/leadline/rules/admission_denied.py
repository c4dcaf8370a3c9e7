"""An admission webhook, a policy or an admission plugin refuses an object.

Change the values so that the object complies, or ask the policy's owner for an exception. Deleting
the webhook turns its checks off for the whole cluster.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.rules.common import commands, webhooks
from leadline.rules.common.problem import Judgement, manual
from leadline.rules.common.refusals import refused

FAMILY = "admission-denied"


def judge(e: Evidence) -> Iterator[Judgement]:
    for refusal in refused(e):
        write, symptom = refusal.write, refusal.symptom
        if symptom.family != FAMILY or webhooks.outdated(e, symptom, write, refusal.moment):
            continue
        who = {
            "webhook-denied": f"webhook {symptom.fields.get('webhook')}",
            "policy-denied": f"policy {symptom.fields.get('policy')}",
            "pod-security": "Pod Security",
            "limit-range": "a LimitRange",
        }.get(symptom.kind, "admission control")
        action = "The deletion of " if write.verb == "delete" else ""
        yield refusal.problem(
            f"{action}{write.ref} is denied by {who}",
            manual(
                "Change the values so that it complies, or ask the policy's owner for an "
                "exception.",
                *commands.show_template(e, write.source),
            ),
            symptom.text,
        )
