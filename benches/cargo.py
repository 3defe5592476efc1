"""Building what the benchmarks run."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def build(*target: str) -> str:
    """Build one executable for release, and return its path."""
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics", *target]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return str([path for line in lines if (path := json.loads(line).get("executable"))][-1])
