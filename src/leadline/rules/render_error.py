"""A template fails to render.

The finding gives the file and line, and the path of the value involved where the template names
one. A YAML error's line counts in the rendered text, which `helm template --debug` prints.
"""

from collections.abc import Iterator

from leadline.model.evidence import Evidence
from leadline.rules.common import commands
from leadline.rules.common.problem import Judgement, Problem, manual
from leadline.rules.common.refusals import stopped
from leadline.rules.common.templates import RENDER_ERRORS, locate, reuse_is_to_blame

FAMILY = "render-error"


def judge(e: Evidence) -> Iterator[Judgement]:
    symptom = stopped(e, *RENDER_ERRORS)
    if symptom is None or reuse_is_to_blame(e):
        return
    if symptom.kind == "post-renderer":
        fix = manual("Run the post-renderer by hand on the chart's output.", commands.render(e))
        yield Problem(summary="The post-renderer fails", evidence=(symptom.text,), fix=fix)
        return
    spot = locate(e, symptom)
    place = f"{spot.file}:{spot.line}" if spot.line else spot.file
    summary = f"Template {place} does not render"
    fix = manual("Correct the template, or the values that it uses.", commands.render(e, "--debug"))
    if symptom.kind == "template-yaml":
        summary = f"Template {place} renders text that is not a valid manifest"
    elif spot.value and symptom.kind != "template-parse":
        summary += f" with the value {spot.value} as it is"
        fix = manual(f"Supply or correct {spot.value}.", commands.show(e, "values"))
    code = (f"{place}: {spot.code}",) if spot.code else ()
    yield Problem(
        summary=summary,
        evidence=(" ".join(symptom.text.split()), *code),
        source=spot.file,
        line=spot.line or 1,
        fix=fix,
    )
