"""The order in which gpu.sh runs its parts, the most valuable figures first, and each part's share of the time."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_parts import BENCHES, PartFactory
from timebox import Part, run_all

# Leaves half a minute of the eight for starting Python and removing temporary files. The shares of each command add up
# to about this, so they can be read as seconds.
BUDGET_SECONDS = 450


def measure(make: PartFactory) -> list[Part]:
    """chessprint alone. Nothing here imports PyTorch, which is slow to load from a cold disk."""
    return [
        *make.identify(),
        # The first use of a precision compiles its kernels with a cold cache.
        make.doctor("auto", 60),
        make.step_time("thesis-512", 25),
        make.step_time("thesis-768", 25),
        make.step_time("compact", 15),
        make.kernels("thesis-512", 20),
        make.kernels("compact", 12),
        make.doctor("f32", 25),
        make.gradients("thesis-512", 50),
        make.gradients("compact", 15),
        make.dataset(20),
        make.feeding("thesis-512", 65),
        make.sanitize("memcheck", "doctor", 25, "doctor"),
        make.sanitize("memcheck", "thesis-512", 35, "bench", *make.preset("thesis-512"), "--repeats=1"),
        make.sanitize("memcheck", "compact", 17, "bench", *make.preset("compact"), "--repeats=1"),
        make.sanitize("racecheck", "doctor", 25, "doctor"),
    ]


def compare(make: PartFactory) -> list[Part]:
    """Most of the time goes to the first, which loads PyTorch and compiles with a cold cache."""
    return [*make.identify(), make.peer("thesis-512", 280), make.peer("compact", 55), make.peer("thesis-768", 100)]


def extras(make: PartFactory) -> list[Part]:
    return [
        *make.identify(),
        make.parity("networks", 110),
        make.parity("planes", 15, "chess"),
        make.accuracy("thesis-512", 1000, 140, "--set=calibration.players=0"),
        make.accuracy("compact-gpu", 2000, 90, "--set=schedule.warmup=200"),
        make.other_task("the LSTM", "GAMES", 40, "lstm.py", "--games"),
        make.other_task("Maia", "MAIA", 40, "maia.py"),
    ]


COMMANDS = {"measure": measure, "compare": compare, "extras": extras}


def prepare_environment(scratch: Path) -> None:
    # Whatever a killed part leaves behind is then removed with the scratch folder.
    os.environ["TMPDIR"] = str(scratch)
    os.environ["PYTHONUNBUFFERED"] = "1"
    paths = [str(BENCHES.parent / "examples/pytorch"), os.environ.get("PYTHONPATH", "")]
    os.environ["PYTHONPATH"] = os.pathsep.join(path for path in paths if path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/gpu.sh", description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("packed", metavar="DIR", type=Path, help="the folder that `pack` wrote")
    parser.add_argument("out", metavar="OUT", type=Path, help="the folder for the results")
    parser.add_argument("sources", metavar="SOURCE", nargs="*", default=[], help="games to train on")
    args = parser.parse_args()
    deadline = time.monotonic() + float(os.environ.get("BUDGET", BUDGET_SECONDS))
    is_rehearsal = os.environ.get("REHEARSE", "") not in ("", "0")
    device = os.environ.get("DEVICE", "cpu" if is_rehearsal else "cuda:0")
    archive = args.packed / "chessprint.gz"
    if not archive.is_file():
        parser.error(f"there is no {archive}: `benches/gpu.sh pack {args.packed}` makes it")

    # So that being stopped still ends the running part, prints the summary and removes the scratch folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    args.out.mkdir(parents=True, exist_ok=True)
    if args.command == "measure":
        for stale in ("kernels.jsonl", "metrics.jsonl"):
            (args.out / stale).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="chessprint-gpu-", ignore_cleanup_errors=True) as scratch:
        prepare_environment(Path(scratch))
        factory = PartFactory(Path(scratch), args.out, args.sources, device, is_rehearsal)
        factory.unpack(archive)
        parts = COMMANDS[args.command](factory)
        succeeded = run_all(parts, deadline, args.out / f"{args.command}.log", args.out / f"{args.command}.txt")
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
