#!/usr/bin/env python3
"""Take simulated players at the thesis's scale through every command, and record each one's time and peak memory.

60 dumps are generated, in which 105,110 players meet the thesis's criteria among a million who do not. Games have eight
plies and the networks are small, so this shows what grows with the data, and says nothing of accuracy.
It needs 25 GB of disk at the whole size, and Linux.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from cargo import build
from cost import measure

REGULARS, STRANGERS = 105_110, 1_000_000
STEPS = 200
TOKEN = "rehearsal-on-loopback-only"
SMALL = """
model.embedding = 64
model.compact = { width = 16, hidden = 32 }
model.repertoire = { width = 64, entries = 1024 }
model.moves = { blocks = 1, filters = 8, head_filters = 8, context = 16, move_width = 16 }
schedule.kind = "constant"
"""
POLL_SECONDS = 0.02


class Rehearsal:
    def __init__(self, chessprint: str, folder: Path) -> None:
        self.folder = folder
        (folder / "small.toml").write_text(SMALL)
        self.chessprint: list[str | Path] = [chessprint, "--config", folder / "small.toml"]

    def command(self, title: str, *words: str | Path) -> None:
        cost = measure([*self.chessprint, *words], None, 1)
        print(f"| {title} | {cost.wall_seconds:.1f} | {cost.peak_mib:.0f} |", flush=True)

    def train(self, task: str, *flags: str | Path) -> None:
        """Stops the run half way, and resumes it."""
        for is_resumed in (False, True):
            run = ClusterRun(self, task, flags)
            try:
                listening = run.seconds_until(lambda status: True)
                stepping = run.seconds_until(lambda status: status["step"] > status["saved"])
                if not is_resumed:
                    run.seconds_until(lambda status: status["step"] >= STEPS // 2)
                peaks = run.end(is_stopped=not is_resumed)
            finally:
                run.kill()
            name = f"`train {task}`, resumed" if is_resumed else f"`train {task}`"
            print(f"| {name}: status, first step, end | {listening:.1f}, {stepping:.1f}, {run.age():.1f} | {peaks} |")


class ClusterRun:
    """A coordinator, an ingest service and a worker, each in a process of its own."""

    def __init__(self, rehearsal: Rehearsal, task: str, flags: tuple[str | Path, ...]) -> None:
        folder = rehearsal.folder
        self.address = folder / "address"
        self.address.unlink(missing_ok=True)
        common: list[str | Path] = ["--rendezvous", self.address, "--listen", "127.0.0.1:0"]
        data: list[str | Path] = ["--data", folder / "data"]
        services: list[list[str | Path]] = [
            ["coordinator", task, *data, "--out", folder / task, "--steps", str(STEPS), *flags],
            ["ingest", *data],
            ["worker", "--device", "cpu"],
        ]
        environment = os.environ | {"CHESSPRINT_TOKEN": TOKEN}
        self.began = time.monotonic()
        self.processes = [
            subprocess.Popen(
                [*rehearsal.chessprint, "serve", *words, *common], env=environment, stdout=subprocess.DEVNULL
            )
            for words in services
        ]

    def age(self) -> float:
        return time.monotonic() - self.began

    def status(self) -> dict[str, int]:
        """Empty while the coordinator does not answer."""
        try:
            url = f"http://{self.address.read_text().strip()}/status"
            request = urllib.request.Request(url, headers={"Authorization": f"Bearer {TOKEN}"})
            with urllib.request.urlopen(request) as answer:
                return dict(json.load(answer))
        except OSError:
            return {}

    def seconds_until(self, holds: Callable[[dict[str, int]], bool]) -> float:
        """Since the services were started."""
        while not ((status := self.status()) and holds(status)):
            if self.processes[0].poll() is not None:
                sys.exit("the coordinator has ended too early")
            time.sleep(POLL_SECONDS)
        return self.age()

    def end(self, is_stopped: bool) -> str:
        """Returns the peak MiB of the three."""
        peaks = []
        for process in self.processes:
            if is_stopped:
                process.send_signal(signal.SIGTERM)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode != (75 if is_stopped else 0):
                sys.exit(f"exit {process.returncode}: {process.args!r}")
            peaks.append(f"{usage.ru_maxrss / 1024:.0f}")
        return ", ".join(peaks)

    def kill(self) -> None:
        for process in self.processes:
            process.kill()


def gigabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("--share", type=float, default=1.0, help="of the players, such as 0.1")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    parser.add_argument("--generator", help="the same for the example rehearsal_dumps")
    args = parser.parse_args()
    generator = args.generator or build("--package", "chessprint-dataset", "--example", "rehearsal_dumps")
    folder = args.folder
    folder.mkdir()
    rehearsal = Rehearsal(args.binary or build("--bin", "chessprint"), folder)
    dumps, data, style, gallery = (folder / name for name in ("dumps", "data", "style", "gallery"))
    regulars = 2 * round(args.share * REGULARS / 2)
    subprocess.run([generator, dumps, str(regulars), str(round(args.share * STRANGERS))], check=True)

    print(f"| {regulars:,} players | Seconds | Peak MiB |\n|---|---|---|", flush=True)
    rehearsal.command("`ingest --select thesis`", "ingest", dumps, "--select", "thesis", "--out", data)
    counts = json.loads((data / "manifest.json").read_text())["counts"]
    if counts["players_selected"] != regulars:
        sys.exit(f"{counts['players_selected']} players were selected")
    disk = gigabytes(folder)
    shutil.rmtree(data / "stages")
    rehearsal.train("style")
    rehearsal.train("outcome")
    rehearsal.train("moves", "--style", style)
    rehearsal.command(
        "`enroll --latest 100`", "enroll", "--data", data, "--model", style, "--latest", "100", "--out", gallery
    )
    last_dump = max(dumps.iterdir())
    rehearsal.command("`identify`, 100 players", "identify", last_dump, "--max-games", "50", "--gallery", gallery)
    rehearsal.command("`evaluate --quick`, style", "evaluate", style, "--quick")
    for task in ("style", "moves", "outcome"):
        rehearsal.command(f"`evaluate`, {task}", "evaluate", folder / task)
    print(f"\n{counts}\n{disk:.1f} GB after ingest, of which the dataset is {gigabytes(data):.1f}")


if __name__ == "__main__":
    main()
