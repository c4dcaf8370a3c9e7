"""Times `leadline doctor -A` against `helm list -A --all` on one lab, and takes its peak memory.

The target: with 1,000 releases of 10 revisions, at most Helm's time plus a second, in under 500 MB.
"""

import argparse
import base64
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leadline.lab import Lab
from leadline.model.manifest import objects_in
from leadline.model.objects import Json, merged
from leadline.model.record import decode
from leadline.tools import fetch

_SEED = "seedrelease"
_PER_NAMESPACE = 10


def seed(lab: Lab, helm: Path) -> Json:
    """The record that real Helm writes for its own starter chart."""
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(folder, "app")
        for words in (["create", chart], ["install", _SEED, chart, "--set", "replicaCount=0"]):
            subprocess.run([helm, *words], env=lab.env(), check=True, capture_output=True)
    record = decode(lab.api.get("v1", "Secret", f"sh.helm.release.v1.{_SEED}.v1") or {})
    subprocess.run([helm, "uninstall", _SEED], env=lab.env(), check=True, capture_output=True)
    return record


def install(lab: Lab, seeded: Json, number: int, revisions: int) -> None:
    """What that many real upgrades would leave, in a fraction of their time."""
    name, namespace = f"r{number}", f"team-{number // _PER_NAMESPACE}"
    record = json.loads(json.dumps(seeded).replace(_SEED, name)) | {"namespace": namespace}
    marks = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
    for body in objects_in(record["manifest"]):
        lab.api.create(merged(body, {"metadata": {"namespace": namespace, "annotations": marks}}))
    for version in range(1, revisions + 1):
        status = "deployed" if version == revisions else "superseded"
        text = json.dumps(merged(record, {"version": version, "info": {"status": status}}))
        labels = {"owner": "helm", "name": name, "status": status, "version": str(version)}
        own = {"name": f"sh.helm.release.v1.{name}.v{version}", "namespace": namespace}
        lab.api.create(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "type": "helm.sh/release.v1",
                "metadata": {**own, "labels": labels},
                "stringData": {"release": base64.b64encode(gzip.compress(text.encode())).decode()},
            },
            manager="helm",
        )


def measured(command: list[str], env: dict[str, str]) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output[-2000:]
    kilobyte = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * kilobyte / 1e6, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--releases", type=int, default=1000)
    parser.add_argument("--revisions", type=int, default=10)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    helm = fetch.helm("3")
    commands = {
        "helm list -A --all": [str(helm), "list", "-A", "--all"],
        "leadline doctor -A": [sys.executable, "-m", "leadline", "doctor", "-A", "-o", "json"],
    }
    with Lab.start(kubelet=False) as lab, ThreadPoolExecutor(8) as pool:
        seeded = seed(lab, helm)
        for team in range(-(-options.releases // _PER_NAMESPACE)):
            lab.api.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{team}"}}
            )
        list(
            pool.map(lambda n: install(lab, seeded, n, options.revisions), range(options.releases))
        )
        runs = [[measured(c, lab.env()) for c in commands.values()] for _ in range(options.runs)]

    report = json.loads(runs[-1][1][2])
    assert not (report["findings"] or report["unchecked"]), report
    seconds = [statistics.median(run[at][0] for run in runs) for at in (0, 1)]
    peaks = [max(run[at][1] for run in runs) for at in (0, 1)]
    for name, taken, peak in zip(commands, seconds, peaks, strict=True):
        print(f"{name}: {taken:.1f} s, {peak:.0f} MB")
    ratio = seconds[1] / (seconds[0] + 1)
    print(f"doctor / (helm + 1 s): {ratio:.2f}")
    return 0 if ratio <= 1 and peaks[1] < 500 else 1


if __name__ == "__main__":
    sys.exit(main())
