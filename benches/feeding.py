#!/usr/bin/env python3
"""Train on a dataset, and report the time of a real step, which unlike `bench` samples, encodes and uploads a batch."""

import json
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from binary import Binary, argument_parser

# The first steps fill the prefetch queue and the memory pool, and load cuBLAS's kernels.
WARM_UP_STEPS = 10
SAMPLE_SECONDS = 0.5
# Post-training fitting would keep games out of training, and keep the GPU busy after the last step.
NO_FITTING = ["--set=whitening.players=0", "--set=calibration.players=0"]


@dataclass
class Sample:
    time: float
    utilisation: int  # Percent.
    memory: int  # MiB.


def sample_gpu(device: str) -> Sample | None:
    """None without a GPU, or if nvidia-smi is missing or does not tell."""
    if not device.startswith("cuda:"):
        return None
    query = ["--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits"]
    try:
        output = subprocess.check_output(["nvidia-smi", f"--id={device.removeprefix('cuda:')}", *query], timeout=5)
        utilisation, memory = output.split(b",")
        return Sample(time.monotonic(), int(utilisation), int(memory))
    except (OSError, subprocess.SubprocessError, ValueError):
        return None


def report_steps(metrics: Path) -> float:
    """Returns the seconds that the steps after the warm-up took together."""
    # A run that was killed may have left half a line.
    steps = [json.loads(line) for line in metrics.read_text().splitlines() if line.endswith("}")]
    warm = steps[WARM_UP_STEPS:]
    if not warm:
        print(f"only {len(steps)} steps were logged")
        return 0
    times = [step["seconds"] for step in warm]
    waiting = sum(step["wait_seconds"] for step in warm) / sum(times)
    print(f"{len(steps)} steps, from a loss of {steps[0]['loss']} to {steps[-1]['loss']}")
    print(
        f"after the first {WARM_UP_STEPS}: median {1e3 * statistics.median(times):.2f} ms, "
        f"mean {1e3 * statistics.mean(times):.2f} ms, {waiting:.1%} of the time waiting for data"
    )
    return float(sum(times))


def report_gpu(samples: list[Sample], seconds: float) -> None:
    """Of the `seconds` up to the GPU's last work, which leaves out starting and saving."""
    busy = [sample for sample in samples if sample.utilisation > 0]
    if not busy:
        print("GPU utilisation is unknown: nvidia-smi is missing, or saw no work")
        return
    end = busy[-1].time
    during = [sample for sample in samples if end - seconds <= sample.time <= end]
    utilisation = statistics.median(sample.utilisation for sample in during)
    memory = max(sample.memory for sample in during)
    print(f"GPU utilisation {utilisation:.0f}% (the median of {len(during)} samples), with up to {memory:,} MiB")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="what `chessprint ingest` or `run` wrote")
    parser.add_argument("--metrics", type=Path, help="where to keep the run's metrics.jsonl")
    args = parser.parse_args()
    # So that a run which is stopped still reports the steps that it logged.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped before the last step"))

    samples = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as run:
        metrics = Path(run) / "metrics.jsonl"
        words = ["train", "style", "--data", args.data, "--out", run, *NO_FITTING, *args.flags]
        training = subprocess.Popen(Binary(args.binary, args.device).command(*words), stdout=sys.stderr)
        try:
            while training.poll() is None:
                if sample := sample_gpu(args.device):
                    samples.append(sample)
                time.sleep(SAMPLE_SECONDS)
        finally:
            training.kill()
            if metrics.exists():
                if args.metrics:
                    shutil.copyfile(metrics, args.metrics)
                report_gpu(samples, report_steps(metrics))
    if training.returncode != 0:
        sys.exit(f"chessprint train exited with {training.returncode}")


if __name__ == "__main__":
    main()
