"""Measures `leadline explain`: a small paste in 300 ms, and 100 MB in 10 s and 200 MB.

Run it as `python benchmarks/explain.py`. It exits with 1 if a target is missed.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

FAILURE = "Error: UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress\n"
SIZE = 100_000_000

_random = random.Random(0)
LOGS: dict[str, Callable[[int], str]] = {
    "build output": lambda n: f"10:00:{n % 60:02} step {_random.randbytes(24).hex()} is done\n",
    "other programs' errors": lambda n: (
        f'level=error msg="request failed" trace={_random.randbytes(32).hex()} attempt={n}\n'
    ),
    "one failure, repeated": lambda n: f"attempt {n}: {FAILURE}",
    "megabyte lines": lambda n: 'failed calling webhook "' * 40_000 + "\n",
    "one endless line": lambda n: "a" * 100_000,
}


def measure(log: Path) -> tuple[float, float]:
    """Seconds and megabytes of one run, which has to find the failure."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "leadline", "explain", str(log)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        assert "release-pending" in process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - started, megabytes


def write(log: Path, line: Callable[[int], str]) -> None:
    """The failure goes in the middle, where neither end of the log shows it."""
    with log.open("w") as file:
        for _ in range(2):
            written = 0
            while written < SIZE / 2:
                written += file.write(line(written))
            if file.tell() < SIZE:
                file.write(f"\n{FAILURE}")


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.write_text(FAILURE)
        seconds, megabytes = min(measure(log) for _ in range(5))
        print(f"{'a small paste':32}{seconds:6.2f} s {megabytes:4.0f} MB")
        met = seconds < 0.3
        for name, line in LOGS.items():
            write(log, line)
            seconds, megabytes = measure(log)
            print(f"{f'100 MB, {name}':32}{seconds:6.2f} s {megabytes:4.0f} MB", flush=True)
            met &= seconds < 10 and megabytes < 200
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
