#!/usr/bin/env python3
"""Positions a second from chessprint.Batches and from two python-chess loaders, all under a DataLoader.

All make the thesis's 42 planes for the same windows of the same games, on every core, and must agree. The peers are
handed each step's windows beforehand. One parses each game from PGN that is in memory. The other is spared that too,
and reads the dataset's packed moves.
"""

import argparse
import io
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import chess
import chess.pgn
import chessprint
import numpy
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset

from planes import clock_planes

PRESET = "thesis-512"
BOARDS = 26
# An estimate, from docs/results.md.
GPU_STEP_SECONDS = 0.034
WARM_UP_STEPS = 2


@dataclass
class Window:
    game: int
    is_black: bool
    first_move: int
    length: int


def bitboards(board: chess.Board, mover: chess.Color, is_repeated: bool) -> list[int]:
    kinds = (board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings)
    masks = [kind & board.occupied_co[colour] for colour in (mover, not mover) for kind in kinds]
    masks.append(chess.BB_ALL if is_repeated else 0)
    return masks


def unpack(packed: int) -> chess.Move:
    return chess.Move(packed & 63, packed >> 6 & 63, packed >> 12 or None)


def position_key(board: chess.Board) -> tuple[int | bool | None, ...]:
    """Far quicker than `is_repetition`, which takes moves back."""
    en_passant = board.ep_square if board.ep_square and board.has_legal_en_passant() else None
    pieces = (
        board.pawns,
        board.knights,
        board.bishops,
        board.rooks,
        board.queens,
        board.occupied,
        board.occupied_co[chess.BLACK],
    )
    return (*pieces, board.turn, board.castling_rights, en_passant)


def encode(game: dict[str, Any], window: Window) -> tuple[NDArray[Any], NDArray[Any]]:
    """(moves, 26) bitboards and (moves, 16) constants. No move is checked, and none after the window is played."""
    mover = not window.is_black
    first_ply = 2 * window.first_move + window.is_black
    moves = game["moves"][: max(first_ply + 2 * window.length - 1, 0)]
    seconds = [None if clock < 0 else clock / 100 for clock in game["clocks"]] or [None] * len(moves)
    timings = clock_planes(seconds, game["base"] or 0, game["increment"] or 0)
    corners = (chess.BB_A1, chess.BB_H1, chess.BB_A8, chess.BB_H8)
    corners = corners if mover else (*corners[2:], *corners[:2])

    board = chess.Board()
    seen = {position_key(board)}
    is_repeated = False
    boards = []
    constants: list[float] = []
    for ply, (packed, timing) in enumerate(zip(moves, timings, strict=False)):
        is_wanted = ply >= first_ply and board.turn == mover
        if is_wanted:
            boards += bitboards(board, mover, is_repeated)
            constants += [bool(board.castling_rights & corner) for corner in corners]
            constants += [window.is_black, board.halfmove_clock / 100, 0, 1, *timing]
        board.push(unpack(packed))
        key = position_key(board)
        is_repeated = key in seen
        seen.add(key)
        if is_wanted:
            boards += bitboards(board, mover, is_repeated)
    words = numpy.array(boards, dtype="<u8").reshape(-1, BOARDS)
    return words if mover else words.byteswap(), numpy.array(constants, dtype=numpy.float32).reshape(-1, 16)


def to_pgn(game: dict[str, Any]) -> str:
    node: chess.pgn.GameNode = chess.pgn.Game({"TimeControl": f"{game['base'] or 0}+{game['increment'] or 0}"})
    for packed, clock in zip(game["moves"], game["clocks"] or [-1] * len(game["moves"]), strict=True):
        node = node.add_variation(unpack(packed))
        node.set_clock(None if clock < 0 else clock / 100)
    return str(node.game())


def from_pgn(text: str) -> dict[str, Any]:
    game = chess.pgn.read_game(io.StringIO(text))
    assert game is not None
    base, increment = map(int, game.headers["TimeControl"].split("+"))
    nodes = list(game.mainline())
    moves = [node.move.from_square | node.move.to_square << 6 | (node.move.promotion or 0) << 12 for node in nodes]
    clocks = [-1 if (clock := node.clock()) is None else round(100 * clock) for node in nodes]
    return {"moves": moves, "clocks": clocks, "base": base, "increment": increment}


class PythonChessBatches(Dataset):
    def __init__(self, data: chessprint.Dataset, steps: int, *, parses_pgn: bool) -> None:
        self.games = data.games.select(["moves", "clocks", "base", "increment"])
        is_black = data.seats["black"].to_numpy()
        fields = ["games", "seats", "lengths", "move_numbers"]
        self.steps = []
        for batch in chessprint.Batches(data, preset=PRESET, steps=steps, fields=fields):
            starts = batch["lengths"].cumsum() - batch["lengths"]
            first_moves = numpy.append(batch["move_numbers"], 0)[starts]
            columns = (batch["games"], is_black[batch["seats"]], first_moves, batch["lengths"])
            self.steps.append([Window(*row) for row in zip(*(column.tolist() for column in columns), strict=True)])
        rows = {window.game for windows in self.steps for window in windows} if parses_pgn else set()
        self.texts = {row: to_pgn(self.stored(row)) for row in rows}

    def stored(self, row: int) -> dict[str, Any]:
        game: dict[str, Any] = self.games.slice(row, 1).to_pylist()[0]
        return game

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        windows = self.steps[step]
        games = [from_pgn(self.texts[each.game]) if self.texts else self.stored(each.game) for each in windows]
        encoded = [encode(game, window) for game, window in zip(games, windows, strict=True)]
        words = numpy.concatenate([boards for boards, _ in encoded])
        # Straight into shared memory, so that the worker need not copy it there.
        shape = (len(words), 42, 64)
        planes = torch.empty(0).set_(torch.UntypedStorage._new_shared(4 * 42 * 64 * len(words))).view(shape)
        planes.numpy()[:, :BOARDS] = numpy.unpackbits(words.view("u1"), bitorder="little").reshape(-1, BOARDS, 64)
        planes.numpy()[:, BOARDS:] = numpy.concatenate([constants for _, constants in encoded])[:, :, None]
        return {"planes": planes.view(-1, 42, 8, 8)}


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(name: str, loader: Iterable[dict[str, torch.Tensor]], warm_up: int) -> float:
    batches: Iterator[dict[str, torch.Tensor]] = iter(loader)
    for _ in range(warm_up):
        next(batches)
    began = time.monotonic()
    positions = 0
    memory = []
    for batch in batches:
        positions += len(batch["planes"])
        memory.append(resident_mib())
    rate = positions / (time.monotonic() - began)
    peaks = ", ".join(f"{quarter.max():,.0f}" for quarter in numpy.array_split(numpy.array(memory), 4))
    print(f"{name:<32}{rate:>12,.0f} positions/s   peak MiB of this process by quarter: {peaks}", flush=True)
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=chessprint.Dataset, help="a folder that `chessprint ingest` wrote")
    parser.add_argument("--steps", type=int, default=2000, help="of Batches; the peers take the first fiftieth")
    arguments = parser.parse_args()
    cores = len(os.sched_getaffinity(0))

    def ours(steps: int) -> chessprint.Batches:
        return chessprint.Batches(arguments.data, preset=PRESET, steps=steps, fields=["planes", "lengths"])

    first = next(iter(ours(1)))["planes"]
    peer_rates = {}
    for name, parses_pgn in {"python-chess from PGN": True, "python-chess from Arrow": False}.items():
        peer = PythonChessBatches(arguments.data, arguments.steps // 50, parses_pgn=parses_pgn)
        numpy.testing.assert_allclose(peer[0]["planes"].numpy(), first, atol=1e-4)
        peer_rates[name] = measure(name, DataLoader(peer, batch_size=None, num_workers=cores), cores)
    step_positions = len(first)
    del first, peer

    rate = measure("Batches", DataLoader(ours(arguments.steps), batch_size=None), WARM_UP_STEPS)
    with_workers = DataLoader(ours(arguments.steps // 10), batch_size=None, num_workers=cores)
    measure(f"Batches, {cores} workers", with_workers, cores)
    for name, peer_rate in peer_rates.items():
        print(f"Batches is {rate / peer_rate:.0f} times as fast as {name}.")
    print(f"One {PRESET} GPU is estimated to need {step_positions / GPU_STEP_SECONDS:,.0f} positions/s.")


if __name__ == "__main__":
    main()
