#!/usr/bin/env python3
"""Check the outcome paper's networks against PyTorch's own LSTM on python-chess's boards, then time a step of each."""

import argparse
import itertools
import sys
from pathlib import Path

import chess.pgn
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from cargo import build
from networks import RECORDED, Chessprint, Step, fastest, gradient_error
from planes import read_games

CLASSES = {"1-0": 0, "1/2-1/2": 1, "0-1": 2}
WORTH = [1, 3, 3, 5, 9, 10]
PARITY = ["model.outcome.dropout=0", "batch.examples=10", "runtime.precision=f32"]
TINY = ["--preset=fusion", "--set=model.outcome.cells=8,4", "--set=model.outcome.plies=12", "--set=batch.examples=3"]


class Paper(nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        sizes, tensors = step.settings["model"]["outcome"], step.tensors
        self.dropout, cells = sizes["dropout"], sizes["cells"]
        self.layers = nn.ModuleList(nn.LSTM(*pair) for pair in itertools.pairwise([768, *cells]))
        names = [name.removesuffix(".bias") for name in tensors if name.endswith(".bias")]
        dense = [name for name in names if not name.startswith(("layers", "gradient"))]
        shapes = {name: tensors[f"{name}.weight"].shape[::-1] for name in dense}
        self.dense = nn.ModuleDict({name.replace(".", "_"): nn.Linear(*shape) for name, shape in shapes.items()})
        # The parameter that each of chessprint's is. Its first layer has one bias, and its weights as a table.
        self.ours = {
            f"{name}.{part}": getattr(self.dense[name.replace(".", "_")], part)
            for name in dense
            for part in ("weight", "bias")
        }
        for index, layer in enumerate(self.layers):
            self.ours |= {f"layers.{index}.weight": layer.weight_hh_l0, f"layers.{index}.bias": layer.bias_hh_l0}
            if index > 0:
                self.ours[f"layers.{index}.input.weight"] = layer.weight_ih_l0
                self.ours[f"layers.{index}.input.bias"] = layer.bias_ih_l0
        for name, parameter in self.ours.items():
            parameter.data.copy_(tensors[name])
        self.layers[0].weight_ih_l0.data.copy_(tensors["boards.weight"].T)
        self.layers[0].bias_ih_l0.data.zero_()

    def forward(self, boards: Tensor, context: Tensor) -> Tensor:
        for layer in self.layers:
            boards = functional.dropout(layer(boards)[0], self.dropout)
        x = self.dense["content"](boards[-1]).relu()
        if "of_context" in self.dense:
            for index in range(4):
                context = functional.dropout(self.dense[f"context_{index}"](context).relu(), self.dropout)
            x = (self.dense["of_context"](context) + self.dense["of_content"](x)).relu()
        return self.dense["classes"].forward(x)


def inputs(step: Step, path: Path) -> tuple[Tensor, Tensor, Tensor]:
    """The boards (plies, games, 768), the context and the results. PyTorch leaves out a result of -100."""
    sizes, games = step.settings["model"]["outcome"], read_games(path, step.settings["batch"]["examples"])
    boards = torch.zeros(sizes["plies"], len(games), 64, 12)
    for column, game in enumerate(games):
        board = chess.Board()
        for ply, move in enumerate(itertools.islice(game.mainline_moves(), sizes["plies"])):
            board.push(move)
            for square, piece in board.piece_map().items():
                value = WORTH[piece.piece_type - 1] if sizes["board"] == "algebraic" else 1
                boards[ply, column, square, 6 * (not piece.color) + piece.piece_type - 1] = value
    results = torch.tensor([CLASSES.get(game.headers["Result"], -100) for game in games])
    return boards.flatten(2), step.tensors["context"], results


def by_pytorch(step: Step, path: Path) -> dict[str, Tensor]:
    """The same step's results in f64, under chessprint's names."""
    twin, (boards, context, results) = Paper(step).double(), inputs(step, path)
    logits = twin(boards.double(), context.double())
    torch.autograd.backward(functional.cross_entropy(logits, results, reduction="sum") / len(results))
    gradients = {name: parameter.grad for name, parameter in twin.ours.items()}
    gradients["boards.weight"] = twin.layers[0].weight_ih_l0.grad.T
    return {f"gradient.{name}": gradient for name, gradient in gradients.items()} | {"logits": logits.detach()}


def check(chessprint: Chessprint, path: Path) -> bool:
    print("| Preset | Board | Logits | Gradients |\n|---|---|---|---|")
    holds = True
    for preset, board in (("content", "bitmap"), ("fusion", "algebraic")):
        settings = (f"model.outcome.board={board}", *PARITY)
        step = chessprint.step([f"--preset={preset}", *(f"--set={one}" for one in settings)], path, task="outcome")
        exact = by_pytorch(step, path)
        logits = float((step.tensors["logits"] - exact["logits"]).abs().max())
        gradients = gradient_error(step.tensors, exact)
        print(f"| `{preset}` | {board} | {logits:.1e} | {gradients:.1e} |", flush=True)
        holds &= logits < 1e-4 and gradients < 1e-3
    return holds


def time_pytorch(step: Step, batch: tuple[Tensor, ...], device: str) -> float:
    twin, (boards, context, results) = Paper(step).to(device), (tensor.to(device) for tensor in batch)
    optimiser = torch.optim.Adam(twin.parameters(), fused=True)

    def train() -> float:
        optimiser.zero_grad()
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=device != "cpu"):
            loss = functional.cross_entropy(twin(boards, context), results)
        torch.autograd.backward(loss)
        optimiser.step()
        return float(loss.detach())

    return fastest(train, 3 if device == "cpu" else 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=Path, help="plain PGN with 64 games; without it, rewrites tests/recorded")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    args = parser.parse_args()
    chessprint = Chessprint(args.binary or build("--bin", "chessprint"), args.device)
    if args.games is None:
        step = chessprint.step([*TINY, "--set=model.outcome.dropout=0"], RECORDED / "games.pgn", task="outcome")
        exact = by_pytorch(step, RECORDED / "games.pgn")
        save_file({name: tensor.float().contiguous() for name, tensor in exact.items()}, RECORDED / "lstm.safetensors")
        return
    # Fading gradients would otherwise slow PyTorch down.
    torch.set_flush_denormal(True)
    if not check(chessprint, args.games):
        sys.exit("parity does not hold")

    print("\n| Threads | Milliseconds a step | PyTorch's | Ratio |\n|---|---|---|---|")
    step = chessprint.step(["--preset=content"], args.games, task="outcome")
    batch = inputs(step, args.games)
    for threads in (1, 2) if args.device == "cpu" else (torch.get_num_threads(),):
        torch.set_num_threads(threads)
        bench = ("bench", args.games, "--task=outcome", "--preset=content", f"--threads={threads}", "--repeats=5")
        turns = [(chessprint.run(*bench)[-1]["seconds"], time_pytorch(step, batch, args.device)) for _ in range(2)]
        ours, theirs = map(min, zip(*turns, strict=True))
        print(f"| {threads} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
