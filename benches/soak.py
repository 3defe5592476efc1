#!/usr/bin/env python3
"""Train each task on three workers and two ingest services, under random kills, freezes, partitions and S3 outages.

It exits with 0 if each model and its losses equal those of an undisturbed run, no service has ended unasked, and
memory is flat. The games are simulated, and every connection is on loopback.

Linux only. It needs curl, and SeaweedFS's `weed`, which it installs with micromamba if need be.
"""

import argparse
import contextlib
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cargo import build
from soaking.faults import FaultInjector
from soaking.processes import SoakFailure, clean_environment
from soaking.services import SETTINGS, Cluster
from soaking.storage import Storage, running_storage

# The move model is told the players by the style model, so that comes first.
TASKS = ("style", "moves", "outcome")
ENDLESS_STEPS = 1_000_000_000
# Shares of a task's time. A kill would hide a leak, so in the second phase one service of each kind is spared.
KILLING_SHARE = 0.35
MEASURING_SHARE = 0.6
# The run is then given an end, which is this share of its steps away.
ENDING_SHARE = 0.05
FEWEST_ENDING_STEPS = 100


@dataclass
class Soak:
    binary: str
    folder: Path
    storage: Storage
    seed: int

    def chessprint(self, *words: str | Path) -> None:
        command = [self.binary, *words]
        process = subprocess.run(command, env=self.storage.environment(), capture_output=True, text=True)
        if process.returncode != 0:
            raise SoakFailure(f"chessprint {words[0]} exited with {process.returncode}:\n{process.stderr}")

    def make_datasets(self) -> None:
        """One on disk for the undisturbed runs, and the same on S3."""
        self.chessprint("run", "--config", SETTINGS, "--steps", "1", "--out", self.folder / "demo")
        self.chessprint("ingest", self.folder / "demo" / "simulated", "--out", self.storage.url("data"))

    def training_flags(self, task: str, steps: int) -> list[str]:
        style = ["--style", str(self.folder / "style" / "undisturbed")] if task == "moves" else []
        return [task, "--steps", str(steps), *style]

    def try_task(self, task: str, seconds: float) -> list[str]:
        """Prints what happened, and returns what was wrong."""
        folder = self.folder / task
        folder.mkdir()
        with contextlib.closing(Cluster(self.binary, task, folder, self.storage)) as cluster:
            injector = FaultInjector(cluster, random.Random(f"{self.seed} {task}"))
            steps = self.train_under_faults(task, seconds, injector)
        print(f"{task}: {steps:,} steps, through {describe_counts(injector.counts)}")
        growths = cluster.memory.growths()
        for growth in growths:
            print(f"{task}: {growth}")
        if not growths:
            print(f"{task}: too short to measure memory")

        differences = self.compare_with_undisturbed(task, steps)
        if not differences:
            print(f"{task}: the model and the losses equal those of the undisturbed run", flush=True)
        leaks = [f"memory is not flat: {growth}" for growth in growths if not growth.is_flat()]
        return [f"{task}: {problem}" for problem in (*cluster.unasked_endings, *differences, *leaks)]

    def train_under_faults(self, task: str, seconds: float, injector: FaultInjector) -> int:
        """Returns the run's steps. The schedule is constant, so their number can be chosen when the time is up."""
        cluster = injector.cluster
        cluster.start(self.training_flags(task, ENDLESS_STEPS))
        cluster.await_progress()
        began = time.monotonic()
        while time.monotonic() < began + KILLING_SHARE * seconds:
            injector.disturb()
        with cluster.measuring_memory() as measured:
            while time.monotonic() < began + (KILLING_SHARE + MEASURING_SHARE) * seconds:
                injector.disturb(spared=measured)

        steps = cluster.stop()
        steps += max(FEWEST_ENDING_STEPS, round(ENDING_SHARE * steps))
        cluster.start(self.training_flags(task, steps))
        cluster.await_progress()
        while not cluster.has_finished():
            injector.disturb()
        cluster.await_exits()
        return steps

    def compare_with_undisturbed(self, task: str, steps: int) -> list[str]:
        expected = self.folder / task / "undisturbed"
        flags = self.training_flags(task, steps)
        self.chessprint("train", *flags, "--config", SETTINGS, "--data", self.folder / "demo/data", "--out", expected)
        differences = []
        if self.storage.read(f"{task}/model.safetensors") != (expected / "model.safetensors").read_bytes():
            differences.append("the model differs from that of the undisturbed run")
        if losses(self.storage.read(f"{task}/metrics.jsonl")) != losses((expected / "metrics.jsonl").read_bytes()):
            differences.append("the losses differ from those of the undisturbed run")
        return differences


def losses(metrics: bytes) -> list[tuple[object, ...]]:
    """Of each step, what does not depend on the time or on the team."""
    records = map(json.loads, metrics.splitlines())
    return [(record["step"], record["loss"], record.get("validation_loss")) for record in records]


def describe_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count} × {kind}" for kind, count in sorted(counts.items())) or "no faults"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=60, help="under faults; the undisturbed runs come on top [60]")
    parser.add_argument("--seed", type=int, default=1, help="decides the faults, their order and their lengths [1]")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    return parser.parse_args()


def run_soak(binary: str, folder: Path, seed: int, minutes: float) -> list[str]:
    """Returns what was wrong."""
    problems = []
    try:
        with running_storage(folder, clean_environment()) as storage:
            soak = Soak(binary, folder, storage, seed)
            soak.make_datasets()
            for task in TASKS:
                problems += soak.try_task(task, 60 * minutes / len(TASKS))
    except SoakFailure as failure:
        problems.append(str(failure))
    return problems


def main() -> None:
    arguments = parse_arguments()
    binary = arguments.binary or build("--bin", "chessprint")
    # As an exception, so that the services are ended too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    folder = Path(tempfile.mkdtemp(prefix="chessprint-soak-"))
    print(f"The logs are in {folder}, which is kept if anything goes wrong.", flush=True)
    problems = run_soak(binary, folder, arguments.seed, arguments.minutes)
    if problems:
        raise SystemExit("\n".join(f"FAILED: {problem}" for problem in problems))
    shutil.rmtree(folder)
    print("The soak has passed.")


if __name__ == "__main__":
    main()
