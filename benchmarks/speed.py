"""Times `leadline check` against the real `helm upgrade`, with every object changed.

python benchmarks/speed.py [OBJECTS ...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leadline.lab import Lab
from leadline.tools import fetch

# A fifth each of Deployments, Services and Secrets; the rest are ConfigMaps.
TEMPLATE = """
{{- range $n := until (int (div .Values.objects 5)) }}
{{- range $kind := list "a" "b" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ $kind }}-{{ $n }}"}
data: {round: "{{ $.Values.round }}"}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: "s-{{ $n }}"}
stringData: {round: "secret-{{ $.Values.round }}"}
---
apiVersion: v1
kind: Service
metadata: {name: "web-{{ $n }}", labels: {round: "{{ $.Values.round }}"}}
spec: {ports: [{port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: "web-{{ $n }}"}
spec:
  replicas: 1
  selector: {matchLabels: {app: "web-{{ $n }}"}}
  template:
    metadata: {labels: {app: "web-{{ $n }}"}}
    spec: {containers: [{name: main, image: "web:{{ $.Values.round }}"}]}
{{- end }}
"""


def timed(command, env=None):
    """Seconds, and the peak memory in MB of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def settle(lab):
    """Lets the controllers finish, so that neither side pays for the other's upgrade."""

    def calm():
        deployments = lab.api.list("apps/v1", "Deployment", "default")
        return all(
            d["status"].get("observedGeneration") == d["metadata"]["generation"]
            for d in deployments
        )

    lab.api.wait(calm, "the controllers", 900)
    time.sleep(2)


def measure(chart, version, objects):
    helm = fetch.helm(version)
    with Lab.start(kubelet=False) as lab:
        env = lab.env() | {"HELM_BIN": str(helm)}
        arguments = ["--install", "bench", chart, f"--set=objects={objects}"]
        timed([helm, "upgrade", *arguments, "--set=round=0"], env)
        checks, upgrades = [], []
        for number in range(1, 4 if objects <= 1000 else 2):
            words = [*arguments, f"--set=round={number}"]
            settle(lab)
            checks.append(timed([sys.executable, "-m", "leadline", "check", *words], env))
            upgrades.append(timed([helm, "upgrade", *words], env))
    check, upgrade = (statistics.median(s for s, _ in runs) for runs in (checks, upgrades))
    memory = max(megabytes for _, megabytes in checks)
    print(
        f"| {version} | {objects:,} | {check:.1f} s | {upgrade:.1f} s | {check / upgrade:.2f} | "
        f"{memory:.0f} MB |",
        flush=True,
    )


def main():
    runs = [timed([sys.executable, "-m", "leadline", "--help"])[0] for _ in range(11)]
    print(f"--help: {statistics.median(runs) * 1000:.0f} ms\n")
    print(
        "| Helm | Objects | `check` | `helm upgrade` | Ratio | Peak memory "
        "|\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "templates").mkdir()
        Path(folder, "templates", "all.yaml").write_text(TEMPLATE)
        Path(folder, "Chart.yaml").write_text("{apiVersion: v2, name: bench, version: 1.0.0}")
        for objects in map(int, sys.argv[1:] or (500, 5000)):
            for version in ("3", "4"):
                measure(folder, version, objects)


if __name__ == "__main__":
    main()
