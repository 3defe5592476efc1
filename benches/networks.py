#!/usr/bin/env python3
"""Check each network against its PyTorch twin on real games, then time both side by side.

Needs the packages in benches/requirements.txt, of which only the planes need python-chess. Exits with 1 if a parity
check fails. The times are for the CPU: peer.py takes them on a GPU.
"""

import argparse
import copy
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

import binary
import twins
from binary import NO_DROPOUT, batch
from cargo import ROOT, build

RECORDED = ROOT / "tests/recorded"


@dataclass
class Step:
    """One step as chessprint took it."""

    settings: twins.Settings
    tensors: dict[str, Tensor]

    def twin(self) -> twins.Thesis | twins.Compact:
        return twins.load(self.settings["model"], self.tensors)

    def shards(self, dtype: torch.dtype = torch.float32) -> list[twins.Shard]:
        parts = [
            [self.tensors[f"shard.{index}.{part}"] for part in ("inputs", "numbers", "lengths")]
            for index in range(self.settings["batch"]["shards"])
        ]
        return [twins.Shard(inputs.to(dtype), numbers.long(), lengths.long()) for inputs, numbers, lengths in parts]

    def loss(self, twin: twins.Thesis | twins.Compact, embeddings: Tensor) -> Tensor:
        players, reduction = self.settings["batch"]["players"], self.settings["loss"]["reduction"]
        return twins.ge2e_loss(embeddings, players, twin.ge2e["scale"], reduction)

    def by_pytorch(self, dtype: torch.dtype) -> dict[str, Tensor]:
        """The same step's results, under chessprint's names."""
        twin = self.twin().to(dtype)
        embeddings = twin(self.shards(dtype))
        loss = self.loss(twin, embeddings)
        names, parameters = zip(*twin.named_parameters(), strict=True)
        gradients = zip(names, torch.autograd.grad(loss, parameters), strict=True)
        results = {f"gradient.{name}": gradient for name, gradient in gradients}
        return results | {"embeddings": embeddings.detach(), "loss": loss.detach()[None]}


class Chessprint(binary.Binary):
    def step(self, flags: list[str], *source: Path, task: str = "style") -> Step:
        with tempfile.TemporaryDirectory() as folder:
            self.run("bench", *source, "--task", task, *flags, "--export", Path(folder) / "step")
            return Step(self.run("config", task, *flags)[0], copy.deepcopy(load_file(Path(folder) / "step")))


def check_planes(chessprint: Chessprint, path: Path) -> bool:
    import planes  # Late, since it needs python-chess.

    games = planes.read_games(path, 400)
    flags = ["--config", str(RECORDED / "tiny.toml"), *batch(len(games), 2, 1), "--set", "batch.window=0"]
    ours = chessprint.step(flags, path).tensors["shard.0.inputs"].flatten(1, 2)  # (moves, squares, planes)
    boards, values = zip(*(move for game in games for move in planes.encode(game)), strict=True)
    bits = torch.tensor(boards, dtype=torch.uint64).view(torch.int64)[:, None] >> torch.arange(64)[:, None] & 1
    error = float((ours - torch.cat([bits, torch.tensor(values)[:, None].expand(-1, 64, -1)], 2)).abs().max())
    seen = Counter(occasion for game in games for occasion in planes.occasions(game))
    print(f"Planes of {len(ours):,} moves differ from python-chess's by {error:.1e}. They hold {dict(seen)}.")
    return error < 1e-5


def gradient_error(found: dict[str, Tensor], exact: dict[str, Tensor]) -> float:
    """The largest error of any parameter's gradient, relative to that gradient's length."""
    names = [name for name in exact if name.startswith("gradient.") and exact[name].any()]
    return max(float((found[name] - exact[name]).norm() / exact[name].norm()) for name in names)


def check_networks(chessprint: Chessprint, path: Path) -> bool:
    """Both are held to PyTorch in f64, since a ReLU that rounding flips moves a whole f32 gradient."""
    print("\n| Preset | Embeddings | Loss | Gradients | PyTorch's own f32 gradients |\n|---|---|---|---|---|")
    cases = [(preset, "f32") for preset in ("compact", "thesis-small", "thesis-512", "thesis-768-no-clock")]
    if chessprint.device != "cpu":
        cases += [("compact", "auto"), ("thesis-512", "auto")]
    holds = True
    for preset, precision in cases:
        flags = ["--preset", preset, "--set", f"runtime.precision={precision}", *NO_DROPOUT, *batch(3, 2, 2)]
        step = chessprint.step(flags, path)
        exact = step.by_pytorch(torch.float64)
        embeddings, loss = (float((step.tensors[name] - exact[name]).abs().max()) for name in ("embeddings", "loss"))
        ours, theirs = (gradient_error(found, exact) for found in (step.tensors, step.by_pytorch(torch.float32)))
        name = f"`{preset}`" + ("" if precision == "f32" else " in the device's precision")
        print(f"| {name} | {embeddings:.1e} | {loss:.1e} | {ours:.1e} | {theirs:.1e} |", flush=True)
        # bf16 keeps under three digits, and flips so many ReLUs that single gradients say little.
        holds &= max(embeddings, loss) < 1e-4 and ours < 2e-2 if precision == "f32" else max(embeddings, loss) < 0.1
    return holds


def fastest(work: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def time_pytorch(step: Step, repeats: int) -> dict[str, float]:
    """Eager PyTorch, with its fused optimiser and the faster of its two memory formats."""
    twin, shards = step.twin(), step.shards()
    square = torch.full((2048, 2048), 0.5)
    seconds = {"sgemm": fastest(lambda: square @ square, repeats)}
    if isinstance(twin, twins.Thesis):

        def tower() -> None:
            for shard in shards:
                boards = twin.tower(shard.inputs)
                boards.backward(boards.detach())

        def time_tower(layout: torch.memory_format) -> float:
            for weight in (parameter for parameter in twin.tower.parameters() if parameter.dim() == 4):
                weight.data, weight.grad = weight.data.contiguous(memory_format=layout), None
            return fastest(tower, repeats)

        seconds["tower"] = time_tower(min((torch.contiguous_format, torch.channels_last), key=time_tower))

    return seconds | {"step": fastest(training_step(step, twin, lambda: step.loss(twin, twin(shards))), repeats)}


def fused_optimiser(settings: twins.Settings, twin: twins.Thesis | twins.Compact) -> torch.optim.Optimizer:
    rate = settings["learning_rate"]
    decay = settings["weight_decay"]
    if settings["kind"] == "sgd":
        return torch.optim.SGD(twin.parameters(), rate, settings["momentum"], weight_decay=decay, fused=True)
    return torch.optim.AdamW(twin.parameters(), rate, weight_decay=decay, fused=True)


def training_step(
    step: Step, twin: twins.Thesis | twins.Compact, forward: Callable[[], Tensor]
) -> Callable[[], Tensor]:
    """`forward` gives the loss. The step returns it unread, so that the host need not wait for a GPU."""
    settings = step.settings["optimiser"]
    optimiser = fused_optimiser(settings, twin)
    parameters = list(twin.parameters())

    def train() -> Tensor:
        optimiser.zero_grad()
        loss = forward()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(parameters, settings["clip"])
        optimiser.step()
        return loss.detach()

    return train


def time_networks(chessprint: Chessprint) -> None:
    print("\n| Preset | Threads | Part | Seconds | PyTorch | Ratio | GFLOP/s | PyTorch |\n" + "|---" * 8 + "|")
    for preset, sizes, repeats in (("thesis-512", batch(4, 4, 2), 2), ("thesis-small", [], 3), ("compact", [], 10)):
        flags = ["--preset", preset, *NO_DROPOUT, *sizes]
        step = chessprint.step(flags)
        for threads in (1, 2):
            torch.set_num_threads(threads)
            # They take turns, and each keeps its fastest, so that a busy spell on the machine counts for neither.
            bench = ("bench", *flags, "--threads", str(threads), "--repeats", str(repeats))
            our_turns, peer_turns = zip(
                *((chessprint.run(*bench), time_pytorch(step, repeats)) for _ in range(5)), strict=True
            )
            rows = [min(part, key=lambda row: row["seconds"]) for part in zip(*our_turns, strict=True)]
            peer = {part: min(seconds[part] for seconds in peer_turns) for part in peer_turns[0]}
            for row in (row for row in rows if row["part"] != "sgemm" or preset == "thesis-512"):
                assert not row["recomputes"]
                ours, theirs, rate = row["seconds"], peer[row["part"]], row["gflops"]
                figures = f"{ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} | {rate:.0f} | {rate * ours / theirs:.0f}"
                print(f"| `{preset}` | {threads} | {row['part']} | {figures} |", flush=True)


def record(chessprint: Chessprint) -> None:
    """Write what python-chess and PyTorch make of the recorded games, for the tests that have no Python."""
    import planes  # Late, since it needs python-chess.

    games = RECORDED / "games.pgn"
    moves = (json.dumps(move) for game in planes.read_games(games, 100) for move in planes.encode(game))
    (RECORDED / "planes.jsonl").write_text("".join(f"{move}\n" for move in moves))
    exact = chessprint.step(["--config", str(RECORDED / "tiny.toml")], games).by_pytorch(torch.float64)
    save_file({name: tensor.float().contiguous() for name, tensor in exact.items()}, RECORDED / "pytorch.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=Path, default=RECORDED / "games.pgn", help="uncompressed PGN from Lichess")
    parser.add_argument(
        "--only",
        choices=("planes", "networks", "parity", "speed", "record"),
        help="`parity` is the first two; `record` rewrites tests/recorded",
    )
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    args = parser.parse_args()
    if args.only == "speed" and args.device != "cpu":
        parser.error("benches/peer.py takes the times on a GPU")
    chessprint = Chessprint(args.binary or build("--bin", "chessprint"), args.device)
    if args.only == "record":
        return record(chessprint)
    print(f"PyTorch {torch.__version__}")
    holds = True
    if args.only in (None, "parity", "planes"):
        holds &= check_planes(chessprint, args.games)
    if args.only in (None, "parity", "networks"):
        holds &= check_networks(chessprint, args.games)
    if not holds:
        sys.exit("parity does not hold")
    if args.only in (None, "speed") and args.device == "cpu":
        time_networks(chessprint)


if __name__ == "__main__":
    main()
