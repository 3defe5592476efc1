#!/usr/bin/env python3
"""Measure the services: scaling, the cost of a kill, the ingest service, the coordinator, traces and memory.

Linux only. DATA is a dataset whose players each have 20 games or more.
"""

import argparse
import contextlib
import json
import os
import resource
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cargo import build

Process = subprocess.Popen[str]
SMALL = ("--preset", "thesis-small")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def children(pid: int) -> list[int]:
    return [int(word) for word in subprocess.check_output(["pgrep", "-P", str(pid)]).split()]


class Collector(BaseHTTPRequestHandler):
    """Takes spans and forgets them."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response_only(200)
        self.end_headers()


@dataclass
class Bench:
    binary: str
    data: Path
    folder: Path
    runs: int = 0

    @contextlib.contextmanager
    def start(self, *words: str | Path, binary: str | None = None) -> Iterator[Process]:
        command = [binary or self.binary, *words]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def job(self, *flags: str) -> list[str | Path]:
        """The words that name a new run."""
        self.runs += 1
        return ["style", "--data", self.data, "--out", self.folder / str(self.runs), "--steps", "1000000", *flags]

    def steps(self) -> int:
        log = self.folder / str(self.runs) / "metrics.jsonl"
        return log.read_bytes().count(b"\n") if log.exists() else 0

    def time_steps(self, count: int) -> float:
        began, target = time.monotonic(), self.steps() + count
        while self.steps() < target:
            time.sleep(0.005)
        return time.monotonic() - began

    def scaling(self) -> None:
        def step_seconds(workers: int) -> float:
            with self.start("train", *self.job(*SMALL, "--workers", str(workers), "--threads", "1")):
                self.time_steps(5)
                return self.time_steps(30) / 30

        # They take turns, and each keeps its fastest, so that a busy spell on the machine counts for neither.
        one, two = map(min, zip(*((step_seconds(1), step_seconds(2)) for _ in range(6)), strict=True))
        print(f"A step takes {1e3 * one:.0f} ms on one worker and {1e3 * two:.0f} ms on two: {one / two:.2f}x")

    def faults(self) -> None:
        with self.start("train", *self.job(*SMALL, "--workers", "2", "--threads", "1")) as train:
            self.time_steps(5)
            for fault in (signal.SIGKILL, signal.SIGSTOP):
                losses = []
                for _ in range(3):
                    usual = self.time_steps(30)
                    os.kill(children(train.pid)[0], fault)
                    losses.append(self.time_steps(30) - usual)
                print(f"{fault.name} to one of two workers costs {statistics.median(losses):.2f} s")

    @contextlib.contextmanager
    def coordinator(self, *flags: str) -> Iterator[tuple[Process, str]]:
        with self.start("serve", "coordinator", *self.job("--insecure", "--listen", "127.0.0.1:0", *flags)) as process:
            yield process, address(process)

    def ingest(self) -> None:
        players = len(subprocess.check_output([self.binary, "players", self.data]).splitlines())
        serve: list[str | Path] = ["serve", "ingest", "--data", self.data, "--insecure", "--threads", "2"]
        with self.coordinator() as (_, meeting), self.start(*serve, "--coordinator", meeting) as service:
            rate = json.loads(
                subprocess.check_output([build("--example", "load"), "ingest", address(service), str(players), "20"])
            )
        print(f"The ingest service sends {rate:,} windows a second")

    def crowd(self) -> None:
        sizes = ("--set", "batch.players=256", "--set", "batch.games=15", "--set", "batch.shards=256")
        load = build("--example", "load")
        with (
            self.coordinator("--workers", "256", *sizes) as (service, meeting),
            self.start("coordinator", meeting, "256", binary=load),
        ):
            self.time_steps(20)
            before, seconds = cpu_seconds(service.pid), self.time_steps(200)
            share, memory = (cpu_seconds(service.pid) - before) / seconds, resident_mib(service.pid)
        print(f"256 workers take {200 / seconds:.1f} steps a second")
        print(f"Their coordinator takes {share:.0%} of a core and {memory:.0f} MiB")

    def telemetry(self) -> None:
        collector = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        cases = {"none": {}, "default": traced, "every step": traced | {"OTEL_TRACES_SAMPLER": "parentbased_always_on"}}

        def cost(variables: dict[str, str]) -> float:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            words = [self.binary, "train", *self.job("--workers", "2", "--set", "train.steps=300")]
            subprocess.run(words, env=os.environ | variables, check=True, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

        rounds = [[cost(variables) for variables in cases.values()] for _ in range(7)]
        for index, name in enumerate(cases):
            ratios = sorted(seconds[index] / seconds[0] - 1 for seconds in rounds)
            usual = statistics.median(seconds[index] for seconds in rounds)
            print(f"Traces, {name}: {usual:.2f} CPU s, {ratios[3]:+.1%} (from {ratios[0]:+.1%} to {ratios[-1]:+.1%})")

    def memory(self) -> None:
        print("| Minute | Steps | Coordinator and ingest, MiB | Each worker, MiB |\n|---|---|---|---|")
        with self.start("train", *self.job("--workers", "2", "--threads", "1")) as train:
            for minute in (5, 10, 15, 20):
                samples = []
                for _ in range(60):
                    time.sleep(5)
                    samples.append([resident_mib(pid) for pid in (train.pid, *children(train.pid))])
                parent, *workers = (f"{statistics.median(series):.0f}" for series in zip(*samples, strict=True))
                print(f"| {minute} | {self.steps():,} | {parent} | {', '.join(workers)} |", flush=True)


def address(service: Process) -> str:
    assert service.stderr
    return next(line for line in service.stderr if "listens on" in line).split()[-1]


def main() -> None:
    parts = ("scaling", "faults", "ingest", "crowd", "telemetry", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="`memory` takes 20 minutes")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.binary or build("--bin", "chessprint"), args.data, Path(folder))
        for part in args.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
