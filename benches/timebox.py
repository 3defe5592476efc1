"""Running commands in turn within one time budget, so that none can cost the others their turn."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

# Between asking a command to stop and killing it.
GRACE_SECONDS = 2.0
# Of each of a command's two streams, so that 30 commands make a log of under 16 MiB.
KEPT_BYTES = 256 * 1024
QUOTED_WIDTH = 160
# The summary repeats so many of a failed command's last lines of standard error.
QUOTED_ERRORS = 4


@dataclass
class Part:
    name: str
    share: float  # Of the budget, relative to the other parts'. What a part leaves unused goes to the next.
    command: Sequence[str | Path]
    quote: str = "."  # The summary repeats the lines of standard output that match this,
    quote_limit: int = 6  # up to so many.
    skip: str | None = None  # Why it cannot run here.


@dataclass
class Outcome:
    part: Part
    status: str  # ok, skipped, FAILED, OVERRAN or NOT RUN.
    seconds: float = 0.0
    lines: list[str] = field(default_factory=list)


def signal_group(process: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)
    # A process that is stuck in a GPU's driver may outlive even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)


def execute(command: Sequence[str | Path], seconds: float, stdout: IO[bytes], stderr: IO[bytes]) -> int | None:
    """The exit status, or None if time ran out. Either way, the command's process group is gone."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, start_new_session=True)
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        signal_group(process, signal.SIGTERM)
        return None
    finally:
        signal_group(process, signal.SIGKILL)


def read_abridged(file: IO[bytes]) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if size <= KEPT_BYTES:
        return file.read(size).decode(errors="replace")
    head = file.read(KEPT_BYTES // 2)
    file.seek(size - KEPT_BYTES // 2)
    tail = file.read(KEPT_BYTES // 2)
    return (head + b"\n[...]\n" + tail).decode(errors="replace")


def run_part(part: Part, seconds: float, log: IO[str]) -> Outcome:
    start = time.monotonic()
    print(f"\n== {part.name}, within {seconds:.0f} s: {shlex.join(map(str, part.command))}", file=log, flush=True)
    # Files, since a pipe would stay open for as long as any stray child lives.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            code = execute(part.command, seconds, stdout, stderr)
        except OSError as error:
            return Outcome(part, "FAILED", lines=[str(error)])
        finally:
            output = read_abridged(stdout)
            errors = read_abridged(stderr)
            print(errors + output, end="", file=log, flush=True)

    elapsed = time.monotonic() - start
    lines = [line for line in output.splitlines() if re.search(part.quote, line)][: part.quote_limit]
    if code == 0:
        return Outcome(part, "ok", elapsed, lines)
    # Indented lines are a traceback's frames, which only the log needs.
    messages = [line for line in errors.splitlines() if re.match(r"\S", line)]
    lines += messages[-QUOTED_ERRORS:]
    if code is None:
        return Outcome(part, "OVERRAN", elapsed, lines)
    return Outcome(part, "FAILED", elapsed, [*lines, f"exit status {code}"])


def summarise(outcomes: list[Outcome]) -> str:
    lines = []
    for outcome in outcomes:
        lines.append(f"{outcome.status:<8}{outcome.seconds:>4.0f} s  {outcome.part.name}")
        lines += [f"      {line.strip()[:QUOTED_WIDTH]}" for line in outcome.lines]
    return "".join(f"{line}\n" for line in lines)


def run_all(parts: list[Part], deadline: float, log: Path, summary: Path) -> bool:
    """Ends by `deadline`, on the monotonic clock, and prints the summary. True if all that could run succeeded."""
    outcomes = [
        Outcome(part, "skipped", lines=[part.skip]) if part.skip else Outcome(part, "NOT RUN") for part in parts
    ]
    runnable = [index for index, part in enumerate(parts) if not part.skip]
    reserved = sum(parts[index].share for index in runnable)
    seconds_a_share = (deadline - time.monotonic()) / max(reserved, 1)
    try:
        with log.open("w", encoding="utf-8") as file:
            for index in runnable:
                # Saved as it goes, in case this process is killed.
                summary.write_text(summarise(outcomes), encoding="utf-8")
                part = parts[index]
                reserved -= part.share
                seconds = deadline - time.monotonic() - reserved * seconds_a_share - GRACE_SECONDS
                if seconds > 0:
                    print(f"{part.name}, within {seconds:.0f} s", flush=True)
                    outcomes[index] = run_part(part, seconds, file)
    finally:
        summary.write_text(summarise(outcomes), encoding="utf-8")
        print(f"\n== Summary, also in {summary}. The whole output is in {log}\n{summarise(outcomes)}", end="")
    return all(outcome.status in ("ok", "skipped") for outcome in outcomes)
