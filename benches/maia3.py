#!/usr/bin/env python3
"""Maia-3's architecture with random weights, in chessprint and in PyTorch: do they agree, and which is faster?

The weights reach chessprint as a file in the layout of the published ones. With --record, a tiny network and PyTorch's
answers are written to tests/recorded.
"""

import argparse
import json
import math
import sys
import tempfile
import timeit
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chess
import torch
from torch import Tensor, nn
from torch.nn import functional

from binary import Binary
from cargo import build

RECORDED = Path(__file__).parents[1] / "tests/recorded"
HISTORY = 8
RATINGS = (1700, 2150)
# It has castling, a capture en passant, and promotions by both sides.
LINE = "e4 Nc6 e5 d5 exd6 Bg4 dxc7 Qd7 Nf3 e5 Bc4 e4 O-O e3 a4 exd2 a5 dxc1=N a6 Rd8 axb7 Nf6 b8=R"


@dataclass
class Shape:
    blocks: int
    heads: int
    head_size: int
    rating_width: int
    templates: int

    @property
    def width(self) -> int:
        return self.heads * self.head_size


FIVE_MILLION = Shape(blocks=8, heads=8, head_size=32, rating_width=128, templates=64)
TINY = Shape(blocks=2, heads=2, head_size=4, rating_width=3, templates=2)


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.mha = nn.MultiheadAttention(shape.width, shape.heads, bias=False)
        self.sm2 = nn.Linear(shape.width, 64)
        self.ln1 = nn.LayerNorm(64)
        self.sm3 = nn.Linear(64, shape.heads * shape.templates)
        self.ln2 = nn.LayerNorm(shape.heads * shape.templates)

    def forward(self, x: Tensor, templates: Tensor) -> Tensor:
        heads = self.mha.num_heads
        mixture = self.ln2(functional.gelu(self.sm3(self.ln1(functional.gelu(self.sm2(x.mean(1)))))))
        bias = functional.linear(mixture.view(len(x), heads, -1), templates).view(len(x), heads, 64, 64)
        qkv = functional.linear(x, self.mha.in_proj_weight).view(len(x), 64, 3, heads, -1).permute(2, 0, 3, 1, 4)
        return self.mha.out_proj(functional.scaled_dot_product_attention(*qkv, bias).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.self_attn = Attention(shape)
        self.norm1 = nn.RMSNorm(shape.width)
        self.linear1 = nn.Linear(shape.width, 2 * shape.width)
        self.linear2 = nn.Linear(2 * shape.width, shape.width)
        self.norm2 = nn.RMSNorm(shape.width)

    def forward(self, x: Tensor, templates: Tensor) -> Tensor:
        x = self.norm1(x + self.self_attn(x, templates))
        return self.norm2(x + self.linear2(functional.gelu(self.linear1(x))))


class Maia3(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.width
        self.gab_shared_weight = nn.Parameter(torch.randn(4096, shape.templates) / math.sqrt(shape.templates))
        self.elo_embedding_low = nn.Embedding(1, shape.rating_width)
        self.elo_embedding_high = nn.Embedding(1, shape.rating_width)
        self.token_projection = nn.Linear(12 * HISTORY + 2 * shape.rating_width, width)
        layers = nn.ModuleList(Block(shape) for _ in range(shape.blocks))
        self.transformer = nn.ModuleDict({"layers": layers, "norm": nn.LayerNorm(width)})
        self.proj_sq_from = nn.Linear(width, width, bias=False)
        self.proj_sq_to = nn.Linear(width, width, bias=False)
        self.promo_bias_proj = nn.Linear(width, 4, bias=False)
        self.last_ln = nn.LayerNorm(width)
        self.fc_value_hid = nn.Linear(width, width)
        self.fc_value = nn.Linear(width, 3)

    def forward(self, marks: Tensor, ratings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of moves (boards, 64, 64), what each promotion adds (boards, 64, 4), and loss, draw and win."""
        share = (ratings / 5000)[:, :, None]
        vectors = share * self.elo_embedding_low.weight + (1 - share) * self.elo_embedding_high.weight
        x = self.token_projection(torch.cat([marks, vectors.flatten(1)[:, None].expand(-1, 64, -1)], dim=2))
        for block in self.transformer["layers"]:
            x = block(x, self.gab_shared_weight)
        x = self.transformer["norm"](x)
        targets = self.proj_sq_to(x)
        scale = math.sqrt(x.shape[2])
        results = self.fc_value(self.fc_value_hid(self.last_ln(x.mean(1))).relu())
        return self.proj_sq_from(x) @ targets.transpose(1, 2) / scale, scale * self.promo_bias_proj(targets), results


def encode(boards: list[chess.Board]) -> Tensor:
    """(64, 96) for the last of a game's positions."""
    marks = torch.zeros(64, HISTORY, 12)
    for index, board in enumerate(([boards[0]] * HISTORY + boards)[-HISTORY:]):
        for square, piece in (board if board.turn else board.mirror()).piece_map().items():
            marks[square, index, piece.piece_type - 1 + (0 if piece.color else 6)] = 1
    return marks.flatten(1)


def answers(twin: Maia3) -> list[dict[str, Any]]:
    """For each ply of the line, in the form of `predict moves`."""
    board = chess.Board()
    boards = []
    lines = []
    for san in LINE.split():
        boards.append(board.copy())
        ratings = torch.tensor([RATINGS if board.turn else RATINGS[::-1]])
        pairs, promotions, results = (output[0] for output in twin(encode(boards)[None], ratings))
        logits = {}
        for move in board.legal_moves:
            origin, target = (square ^ (0 if board.turn else 56) for square in (move.from_square, move.to_square))
            promotion = promotions[target, chess.QUEEN - move.promotion] if move.promotion else 0
            logits[move.uci()] = pairs[origin, target] + promotion
        probabilities = torch.stack(list(logits.values())).softmax(0).tolist()
        chances = dict(zip(("loss", "draw", "win"), results.softmax(0).tolist(), strict=True))
        lines.append({"moves": dict(zip(logits, probabilities, strict=True)), "chances": chances})
        board.push_san(san)
    return lines


def write(twin: Maia3, folder: Path) -> None:
    torch.save({"model_state_dict": twin.state_dict()}, folder / "maia3.pt")
    (folder / "maia3.pgn").write_text(f'[WhiteElo "{RATINGS[0]}"]\n[BlackElo "{RATINGS[1]}"]\n\n{LINE} *\n')


def record() -> None:
    twin = Maia3(TINY)
    write(twin, RECORDED)
    rounded = json.loads(json.dumps(answers(twin)), parse_float=lambda text: round(float(text), 5))
    (RECORDED / "maia3.jsonl").write_text("".join(json.dumps(line) + "\n" for line in rounded))


def positions_a_second(twin: Maia3, batch: int) -> float:
    inputs = (encode([chess.Board()]).expand(batch, -1, -1), torch.full((batch, 2), 1500))
    return batch / min(timeit.repeat(lambda: twin(*inputs), number=1, repeat=max(5, 128 // batch)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    parser.add_argument("--record", action="store_true", help="only write the files that the tests read")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    if args.record:
        record()
        return
    chessprint = Binary(args.binary or build("--bin", "chessprint"), "cpu")
    twin = Maia3(FIVE_MILLION).eval()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(twin, folder)
        ours = chessprint.run("predict", "moves", folder / "maia3.pgn", "--model", folder / "maia3.pt", "--top=300")
        pairs = zip(ours, answers(twin), strict=True)
        error = max(abs(move["p"] - theirs["moves"][move["uci"]]) for line, theirs in pairs for move in line["moves"])
        print(f"The probabilities differ from PyTorch's by at most {error:.1e}.")
        if error > 1e-3:
            sys.exit("parity does not hold")

        print("\n| Threads | Positions a second | PyTorch's | Milliseconds for one | PyTorch's |\n" + "|---" * 5 + "|")
        for threads in (1, 2):
            torch.set_num_threads(threads)
            timings = chessprint.run("bench", "--model", folder / "maia3.pt", f"--threads={threads}")
            seconds = {line["part"]: line["seconds"] for line in timings}
            theirs = max(positions_a_second(twin, batch) for batch in (8, 32))
            singles = f"{1e3 * seconds['single']:.1f} | {1e3 / positions_a_second(twin, 1):.1f}"
            print(f"| {threads} | {1 / seconds['batch']:.0f} | {theirs:.0f} | {singles} |", flush=True)


if __name__ == "__main__":
    main()
