"""`leadline demo`: public incidents, rebuilt with small charts and played on the lab."""

import shlex
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec

import leadline.lab
from leadline.flows.check import check
from leadline.flows.doctor import doctor
from leadline.flows.plan import Permits
from leadline.flows.session import Options
from leadline.flows.upgrade import Order, upgrade
from leadline.helm.arguments import intent_of, split
from leadline.helm.binary import error_of
from leadline.lab import Lab
from leadline.lab.webhook import pod_backed
from leadline.model.connection import ConnectionFlags
from leadline.model.errors import LeadlineError
from leadline.model.manifest import objects_in
from leadline.model.objects import Json, dig, merged
from leadline.model.picture import Question
from leadline.model.progress import Progress, quiet
from leadline.model.report import Report
from leadline.tools import fetch
from leadline.tools.process import run

_INCIDENTS = Path(leadline.lab.__file__).with_name("incidents")


class Scene(NamedTuple):
    """A caption; or a command, with what it prints."""

    text: str
    result: str | Report | None = None


class _Stage:
    def __init__(self, lab: Lab, helm: Path, namespace: str, progress: Progress) -> None:
        self.lab = lab
        self.namespace = namespace
        self._env = lab.env() | {"HELM_BIN": str(helm)}
        self._progress = progress
        progress(f"Setting up {namespace}")
        lab.create_namespace(namespace)

    def create(self, file: str, **substitutes: str) -> None:
        for obj in objects_in(Template(Path(file).read_text()).substitute(substitutes)):
            self.lab.api.create(merged(obj, {"metadata": {"namespace": self.namespace}}))

    def helm(self, words: str) -> str:
        """Helm's error; empty if it succeeds."""
        return error_of(run([self._env["HELM_BIN"], *self._words(words)], env=self._env))

    def install(self, words: str) -> None:
        if error := self.helm(f"install {words}"):
            raise LeadlineError(f"the demo could not be set up: {error}")

    def show_helm(self, words: str) -> Scene:
        error = self.helm(words)
        return Scene(self._line("helm", words), f"Error: {error}" if error else "(no error)")

    def show_check(self, words: str) -> Scene:
        intent = intent_of(*split(self._words(words)))
        return Scene(
            self._line("leadline check", words), check(intent, self._env, Options(), self._progress)
        )

    def show_upgrade(self, words: str) -> Scene:
        intent = intent_of(*split(self._words(words)))
        permits = Permits.parse((), (), warnings_count=False)
        order = Order(True, permits, str(self.lab.folder / "journal"), ask=lambda _: True)
        report = upgrade(intent, self._env, Options(), order, self._progress)
        return Scene(self._line("leadline upgrade", f"{words} --yes"), report)

    def show_doctor(self) -> Scene:
        connection = ConnectionFlags(namespace=self.namespace)
        return Scene(self._line("leadline doctor", ""), doctor(Question(), connection, self._env))

    def _words(self, words: str) -> list[str]:
        return [*shlex.split(words), "-n", self.namespace]

    def _line(self, program: str, words: str) -> str:
        return f"{program} {shlex.join(self._words(words))}"


def _rancher(stage: _Stage) -> Iterator[Scene]:
    yield Scene(
        "Rancher: a release made before Helm 3.2 has no ownership marks, "
        "and the new chart renders its Issuer under another API version."
    )
    stage.create("cluster.yaml")
    stage.install("rancher ./old")
    unmarked = {"metadata": {"labels": None, "annotations": None}}
    stage.lab.api.patch("cert-manager.io/v1", "Issuer", "rancher", stage.namespace, unmarked)
    yield stage.show_helm("upgrade rancher ./new --dry-run=server")
    yield stage.show_check("rancher ./new")
    yield stage.show_upgrade("rancher ./new")


def _blockers(stage: _Stage) -> Iterator[Scene]:
    yield Scene("Several blockers, of which Helm's own dry run sees none, and a real run only one.")
    stage.install("shop ./old")
    yield stage.show_helm("upgrade shop ./new --dry-run=server")
    yield stage.show_check("shop ./new")
    yield stage.show_helm("upgrade shop ./new --timeout 2s")


def _kubefed(stage: _Stage) -> Iterator[Scene]:
    yield Scene(
        "KubeFed: the old webhook refuses a value that only the new one knows, "
        "and the chart makes a new CA on every render."
    )

    def decide(pod: Json, request: Json) -> str | None:
        gate = "RawResourceStatusCollection"
        old = pod["spec"]["containers"][0]["image"] == "kubefed:0.5.0"
        unknown = old and gate in dig(request, "object", "spec", "featureGates")
        return f"spec.featureGates: unsupported value {gate}" if unknown else None

    with pod_backed(stage.lab, "kubefed-webhook", stage.namespace, decide):
        stage.install("kubefed ./chart --set version=0.5.0,featureGates={PushReconciler} --wait")
        words = "kubefed ./chart --reset-values --atomic"
        yield stage.show_helm(f"upgrade {words} --dry-run=server")
        yield stage.show_check(words)
        yield stage.show_helm(f"upgrade {words}")
        yield stage.show_upgrade(words)


def _sylva(stage: _Stage) -> Iterator[Scene]:
    yield Scene(
        "Sylva: one template fails, beneath a HelmRelease and three stalled Kustomizations."
    )
    stage.install("cluster ./chart")
    error = stage.helm("upgrade cluster ./chart --set image=suse-15-6")
    message = f"Helm upgrade failed for release sylva/cluster with chart cluster@0.2.32: {error}"
    stage.create("cluster.yaml", HELM_ERROR=msgspec.json.encode(message).decode())
    yield stage.show_doctor()


_PLAYS: dict[str, tuple[str, Callable[[_Stage], Iterator[Scene]]]] = {
    "rancher": ("cattle-system", _rancher),
    "blockers": ("shop", _blockers),
    "kubefed": ("kube-federation-system", _kubefed),
    "sylva": ("sylva", _sylva),
}


def demo(
    names: Sequence[str], helm_version: str, progress: Progress = quiet
) -> Generator[Scene, None, None]:
    if unknown := [name for name in names if name not in _PLAYS]:
        raise LeadlineError(f"there is no incident {unknown[0]}; there are {', '.join(_PLAYS)}")
    helm = fetch.helm(helm_version, progress)
    with Lab.start(progress=progress) as lab:
        yield Scene(
            f"A real Kubernetes {lab.version} control plane on loopback. Its kubelet is simulated "
            "and runs no containers. Your own kubeconfig and clusters are not used."
        )
        for name in dict.fromkeys(names) or _PLAYS:
            namespace, play = _PLAYS[name]
            with chdir(_INCIDENTS / name):
                yield from play(_Stage(lab, helm, namespace, progress))
