"""What a command costs."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(order=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float


def measure(command: list[str | Path], out: Path | None, repeats: int) -> Cost:
    """The cheapest of several runs. `out` is removed after each."""
    costs = []
    for _ in range(repeats):
        start = time.monotonic()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        costs.append(Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024))
        if out:
            shutil.rmtree(out, ignore_errors=True)
        if status:
            sys.exit(f"failed: {' '.join(map(str, command))}")
    return min(costs)
