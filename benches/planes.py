"""The thesis's 42 planes by way of python-chess, sharing no code with chessprint."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import chess
import chess.pgn

# A move's 26 boards as bitboards, and the values of its other 16 planes.
Planes = tuple[list[int], list[float]]


def read_games(path: Path, count: int) -> list[chess.pgn.Game]:
    with open(path, encoding="utf-8") as file:
        return list(itertools.islice(iter(lambda: chess.pgn.read_game(file), None), count))


def pieces(board: chess.Board, mover: chess.Color) -> list[int]:
    masks = [board.pieces_mask(kind, colour) for colour in (mover, not mover) for kind in chess.PIECE_TYPES]
    masks.append(chess.BB_ALL if board.is_repetition(2) else 0)
    return masks if mover == chess.WHITE else [chess.flip_vertical(mask) for mask in masks]


def clock_planes(clocks: list[float | None], base: int, increment: int) -> Iterator[list[float]]:
    """For each ply. A player whose first clock is half the base has gone berserk."""
    berserk = [len(clocks) > side and clocks[side] == base / 2 for side in range(2)]
    left = [base / 2 if halved else base for halved in berserk]
    allowance = base + 40 * increment
    for ply, after in enumerate(clocks):
        if after is None:
            yield [-1.0] * 8
            continue
        side = ply % 2
        before, opponent = left[side], left[1 - side]
        spent = 0 if ply < 2 and after == before else max(before - after + (0 if berserk[side] else increment), 0)
        left[side] = after
        before_log, after_log, opponent_log, spent_log = (math.log1p(s) / 3 for s in (before, after, opponent, spent))
        shares = [before / allowance, after / allowance]
        yield [before_log, after_log, *shares, opponent_log, opponent / allowance, spent_log, float(after < 30)]


def encode(game: chess.pgn.Game) -> list[Planes]:
    """White's moves, then Black's."""
    base, _, increment = game.headers.get("TimeControl", "-").partition("+")
    clocks = [node.clock() for node in game.mainline()]
    timings = clock_planes(clocks, int(base) if base.isdigit() else 0, int(increment or 0))
    board, plies = game.board(), []
    for move, timing in zip(game.mainline_moves(), timings, strict=True):
        mover, before = board.turn, pieces(board, board.turn)
        rights = [
            float(has(colour))
            for colour in (mover, not mover)
            for has in (board.has_queenside_castling_rights, board.has_kingside_castling_rights)
        ]
        state = [*rights, float(mover == chess.BLACK), board.halfmove_clock / 100, 0.0, 1.0]
        board.push(move)
        plies.append((before + pieces(board, mover), state + timing))
    return plies[::2] + plies[1::2]


def occasions(game: chess.pgn.Game) -> Iterator[str]:
    """The awkward things that happen in a game, once for each time."""
    base = game.headers.get("TimeControl", "-").partition("+")[0]
    board = game.board()
    for node in game.mainline():
        happens = {
            "castling": board.is_castling(node.move),
            "en passant": board.is_en_passant(node.move),
            "promotion": node.move.promotion is not None,
            "berserk": node.ply() <= 2 and base.isdigit() and base != "0" and node.clock() == int(base) / 2,
            "repetition": board.is_repetition(2),
        }
        yield from (name for name, happened in happens.items() if happened)
        board.push(node.move)
