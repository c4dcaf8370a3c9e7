"""The wordings of Helm and the API server, in order of precedence."""

from leadline.symptoms import helm, server
from leadline.symptoms.wording import Symptom, first_match

# The first match wins, so a wording that can quote or wrap another comes before it.
CATALOGUE = (
    helm.TEMPLATE_FAIL,
    *server.WEBHOOKS,
    *server.PERMISSIONS,
    *helm.RENDERING,
    *helm.RELEASE,
    *helm.BUILDING,
    *server.ADMISSION_PLUGINS,
    *server.VALIDATION,
    *server.GENERAL,
    *helm.LOADING,
)


def classify(message: str) -> Symptom:
    """What one error message says. Its kind is `unknown` if no wording matches."""
    return first_match(CATALOGUE, message)
