#!/usr/bin/env python3
"""Time a training step in chessprint, and in PyTorch both eager and compiled, from the same weights and batch.

On both sides the batch is on the device already, so neither time includes feeding: feeding.py measures that. PyTorch
runs in bf16 and channels-last, with its fused optimiser. Its planes are expanded beforehand, and it takes the batch as
one batch-norm group, which is its fastest way and changes the loss a little.
"""

import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import twins
from binary import NO_DROPOUT, argument_parser
from networks import Chessprint, Step, training_step

# After the first step, which compiles and lets cuDNN choose its algorithms.
WARM_UP_STEPS = 5


@dataclass
class Timing:
    """In seconds a step."""

    fastest: float
    median: float
    pipelined: float  # The mean of steps that are queued back to back, with one wait at the end.


def whole_batch(step: Step, device: torch.device) -> twins.Shard:
    shards = step.shards()
    # The thesis's network reads planes, and the compact one reads indices.
    dtype = torch.bfloat16 if step.settings["model"]["network"] == "thesis" else torch.long
    return twins.Shard(
        inputs=torch.cat([shard.inputs for shard in shards]).to(device, dtype),
        numbers=torch.cat([shard.numbers for shard in shards]).to(device),
        lengths=torch.cat([shard.lengths for shard in shards]).to(device),
    )


def make_step(step: Step, device: torch.device, compiled: bool) -> Callable[[], Tensor]:
    twin = step.twin().to(device, memory_format=torch.channels_last)
    batch = whole_batch(step, device)
    options = {"longest": int(batch.lengths.max())} if isinstance(twin, twins.Thesis) else {}
    players = step.settings["batch"]["players"]
    reduction = step.settings["loss"]["reduction"]

    def loss(batch: twins.Shard) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            embeddings = twin([batch], **options)
        return twins.ge2e_loss(embeddings.float(), players, twin.ge2e["scale"], reduction)

    # With fullgraph, a graph break is an error and cannot slow PyTorch unseen.
    forward = torch.compile(loss, fullgraph=True, dynamic=False) if compiled else loss
    return training_step(step, twin, lambda: forward(batch))


def seconds_a_step(train: Callable[[], Tensor], device: torch.device, steps: int) -> float:
    wait(device)
    start = time.perf_counter()
    for _ in range(steps):
        train()
    wait(device)
    return (time.perf_counter() - start) / steps


def wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def measure(train: Callable[[], Tensor], device: torch.device, repeats: int) -> Timing:
    seconds_a_step(train, device, WARM_UP_STEPS)
    singles = [seconds_a_step(train, device, 1) for _ in range(repeats)]
    return Timing(min(singles), statistics.median(singles), seconds_a_step(train, device, repeats))


def count_host_syncs(train: Callable[[], Tensor]) -> int:
    """How often one step on a GPU makes the host wait, as far as PyTorch can tell."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        train()
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def report(step: Step, device: torch.device, compiled: bool, repeats: int, ours: float) -> None:
    name = "compiled" if compiled else "eager"
    train = make_step(step, device, compiled)
    start = time.perf_counter()
    loss = float(train())
    first = time.perf_counter() - start
    timing = measure(train, device, repeats)
    ratio = ours / min(timing.fastest, timing.pipelined)
    print(
        f"{name:<10} {1e3 * timing.fastest:>7.2f} ms (median {1e3 * timing.median:.2f}, "
        f"pipelined {1e3 * timing.pipelined:.2f}), first loss {loss:.4f}, first step {first:.0f} s; "
        f"chessprint takes {ratio:.2f} times its best",
        flush=True,
    )
    if device.type == "cuda" and (syncs := count_host_syncs(train)):
        print(f"{name:<10} made the host wait {syncs} times in a step, which flatters chessprint", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--torch-device", help="PyTorch's device, if it is not chessprint's")
    parser.add_argument("--repeats", type=int, default=30)
    args = parser.parse_args()
    chessprint = Chessprint(args.binary, args.device)
    flags = [*args.flags, *NO_DROPOUT]

    # chessprint goes first, while PyTorch holds none of the GPU's memory.
    step = chessprint.step(flags)
    rows = chessprint.run("bench", *flags, f"--repeats={args.repeats}")
    ours = next(row["seconds"] for row in rows if row["part"] == "step")
    print(f"chessprint {1e3 * ours:>7.2f} ms, first loss {float(step.tensors['loss']):.4f}", flush=True)

    device = torch.device(args.torch_device or args.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    print(
        f"PyTorch {torch.__version__} on {device}; each side's fastest of {args.repeats}, without feeding", flush=True
    )
    for compiled in (False, True):
        report(step, device, compiled, args.repeats, ours)


if __name__ == "__main__":
    main()
