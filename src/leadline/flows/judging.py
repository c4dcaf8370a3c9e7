"""Lets every rule judge one round's evidence, running the probes that they ask for."""

from concurrent.futures import Executor
from typing import NamedTuple

from leadline.model.evidence import Evidence
from leadline.model.report import Unchecked
from leadline.model.steps import Assumption
from leadline.observe.probes import Prober
from leadline.rules import Rule, all_rules, unrecognised
from leadline.rules.common import coverage
from leadline.rules.common.problem import Judgement, Problem, Suppose


class Found(NamedTuple):
    rule: Rule
    problem: Problem

    @property
    def key(self) -> object:
        """One finding a cause and object."""
        subject, cause = self.problem.subject, self.problem.cause
        return self.rule.name, cause or (subject and subject.identity)

    @property
    def target(self) -> str:
        """The subject as `--allow` and `--accept-loss` name it."""
        subject = self.problem.subject
        return f"{subject.kind}/{subject.name}" if subject else ""

    @property
    def permit(self) -> str:
        """The narrowest `--allow` that covers it."""
        return f"{self.rule.name}:{self.target}".rstrip(":")

    @property
    def blocks(self) -> bool:
        return self.problem.severity == "blocker"


class Judged(NamedTuple):
    found: list[Found]
    unchecked: list[Unchecked]
    supposed: list[Assumption]


def judge(evidence: Evidence, prober: Prober, pool: Executor) -> Judged:
    # An answer can raise a further question. Only a pass that asks nothing new counts.
    while True:
        judged = _one_pass(evidence)
        if not evidence.wanted:
            return judged
        evidence.learn(prober.answers(evidence.wanted, pool))


def _results(rule: Rule, evidence: Evidence) -> list[Judgement]:
    """A chart can render any shape. A rule that trips over one neither hides others nor passes."""
    try:
        return list(rule.judge(evidence))
    except (TypeError, AttributeError, LookupError, ValueError, ArithmeticError) as error:
        why = f"it could not make sense of an object ({type(error).__name__})"
        return [Unchecked(f"rule {rule.name}", why, decisive=True)]


def _one_pass(evidence: Evidence) -> Judged:
    judged = Judged([], list(coverage.unchecked(evidence)), [])
    for rule in all_rules().values():
        for result in _results(rule, evidence):
            match result:
                case Problem():
                    judged.found.append(Found(rule, result))
                case Unchecked():
                    judged.unchecked.append(result)
                case Suppose(assumption):
                    judged.supposed.append(assumption)
    blockers = [found.problem for found in judged.found if found.blocks]
    for problem in unrecognised.unexplained(evidence, blockers):
        judged.found.append(Found(all_rules()["unrecognised"], problem))
    return judged
