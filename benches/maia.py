#!/usr/bin/env python3
"""Check an lc0 network against a PyTorch twin on python-chess's planes, then time both side by side."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import chess
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

import twins
from cargo import build
from networks import RECORDED, Chessprint, fastest
from planes import read_games

QUEEN = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
KNIGHT = [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)]
STEPS = [(files * far, ranks * far) for files, ranks in QUEEN for far in range(1, 8)] + KNIGHT


class Maia(nn.Module):
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        squeezed, filters = tensors["tower.blocks.0.squeeze.weight"].shape
        blocks = sum(name.endswith("squeeze.bias") for name in tensors)
        self.tower = twins.Tower(112, {"filters": filters, "blocks": blocks, "squeeze_ratio": filters // squeezed})
        self.policy = twins.ConvolutionBlock(filters, 80)
        twins.fill(self, tensors)
        # As one would deploy it, with each batch norm folded into its convolution.
        for block in [module for module in self.eval().modules() if isinstance(module, twins.ConvolutionBlock)]:
            block.conv, block.norm = nn.utils.fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()

    def forward(self, planes: Tensor) -> Tensor:
        return self.policy.forward(self.tower(planes).permute(0, 3, 1, 2)).flatten(2)


def encode(board: chess.Board) -> Tensor:
    """(8, 8, 112), from the mover's side."""
    planes, us, earlier = torch.zeros(64, 112), board.turn, board.copy()
    for age in range(min(8, board.ply() + 1)):
        for square, piece in earlier.piece_map().items():
            planes[square if us else square ^ 56, 13 * age + 6 * (piece.color != us) + piece.piece_type - 1] = 1
        planes[:, 13 * age + 12] = earlier.is_repetition(2)
        if earlier.move_stack:
            earlier.pop()
    has = (board.has_queenside_castling_rights, board.has_kingside_castling_rights)
    rights = [right(side) for side in (us, not us) for right in has]
    planes[:, 104:] = torch.tensor([*rights, not us, board.halfmove_clock, 0, 1])
    return planes.view(8, 8, 112)


def place(board: chess.Board, move: chess.Move) -> tuple[int, int]:
    """The plane and the square of a move's logit."""
    to = move.to_square
    if board.is_castling(move):
        to = chess.square(7 if to % 8 == 6 else 0, to // 8)
    origin, to = (square if board.turn else square ^ 56 for square in (move.from_square, to))
    step = (to % 8 - origin % 8, to // 8 - origin // 8)
    if move.promotion in (None, chess.KNIGHT):
        return STEPS.index(step), origin
    return 64 + 3 * (step[0] + 1) + [chess.ROOK, chess.BISHOP, chess.QUEEN].index(move.promotion or 0), origin


def check(chessprint: Chessprint, network: Path, twin: Maia, path: Path) -> bool:
    flags = ("--model", network, "--top", "300", "--max-games", "20", "--set", "runtime.precision=f32")
    rows, error = chessprint.run("predict", "moves", path, *flags), 0.0
    boards = [node.parent.board() for game in read_games(path, 20) for node in game.mainline()]
    for board, row in zip(boards, rows, strict=True):
        logits = twin(encode(board)[None])[0]
        theirs = torch.stack([logits[place(board, chess.Move.from_uci(move["uci"]))] for move in row["moves"]])
        error = max(error, float((theirs.softmax(0) - torch.tensor([move["p"] for move in row["moves"]])).abs().max()))
    print(f"The chances in {len(rows):,} positions differ from PyTorch's by at most {error:.1e}.")
    return error < 1e-3


def time_pytorch(twin: Maia, device: str, batch: int) -> dict[str, float]:
    """Seconds a position, for the network alone, in its best memory format and on the CPU its best batch size."""

    def run(planes: Tensor, size: int) -> None:
        for part in planes.split(size):
            float(twin(part)[0, 0, 0])

    planes = encode(chess.Board()).expand(batch, -1, -1, -1).contiguous().to(device)
    planes = planes if device == "cpu" else planes.bfloat16()
    times: dict[str, list[float]] = {"batch": [], "single": []}
    for layout in (torch.contiguous_format, torch.channels_last):
        twin.to(device, planes.dtype, memory_format=layout)
        for size in (32, 128) if device == "cpu" else (batch,):
            times["batch"].append(fastest(functools.partial(run, planes, size), 3) / batch)
        times["single"].append(fastest(functools.partial(run, planes[:200], 1), 3) / 200)
    return {part: min(seconds) for part, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path, help="such as maia-1900.pb.gz")
    parser.add_argument("--games", type=Path, default=RECORDED / "games.pgn", help="uncompressed PGN")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    args = parser.parse_args()
    chessprint = Chessprint(args.binary or build("--bin", "chessprint"), args.device)
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        chessprint.run("bench", "--model", args.network, "--export", Path(folder) / "weights")
        twin = Maia(load_file(Path(folder) / "weights"))
    if not check(chessprint, args.network, twin, args.games):
        sys.exit("parity does not hold")

    print("\n| Threads | Positions a second | PyTorch's | Milliseconds for one | PyTorch's |\n|---|---|---|---|---|")
    batch = 768 if args.device == "cpu" else 16_384
    for threads in (1, 2) if args.device == "cpu" else (torch.get_num_threads(),):
        torch.set_num_threads(threads)
        flags = (f"--threads={threads}", f"--set=batch.examples={batch}", "--set=batch.shards=16")
        ours = {row["part"]: row["seconds"] for row in chessprint.run("bench", "--model", args.network, *flags)}
        theirs = time_pytorch(twin, args.device, batch)
        rates = f"{1 / ours['batch']:,.0f} | {1 / theirs['batch']:,.0f}"
        print(f"| {threads} | {rates} | {1e3 * ours['single']:.2f} | {1e3 * theirs['single']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
