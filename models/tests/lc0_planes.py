#!/usr/bin/env python3
"""Record lc0's 112 classical input planes for a few games, as a reference for the Rust encoder.

It needs python-chess, and shares no code with chessprint. To record them again:

    python3 models/tests/lc0_planes.py > models/tests/lc0_planes.json

A plane is a bitmask of squares (bit 0 is a1, bit 1 is b1) and the value on them. An empty plane is [0, 0].
"""

import json
from typing import NamedTuple

import chess

HISTORY = 8
PLANES_PER_POSITION = 13

KNIGHTS_OUT_AND_BACK = "Nf3 Nf6 Ng1 Ng8"
RUY_LOPEZ = "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O Be7 Re1 b5 Bb3 d6 c3 O-O"
BEFORE_PROMOTION = "e4 d5 exd5 c6 dxc6 Nf6 cxb7 Nbd7"

# Each case is the position after these moves from the start.
CASES = {
    "the start": "",
    "one ply, Black to move": "e4",
    "two plies": "e4 c5",
    "six plies, with one position of history missing": "e4 c5 Nf3 d6 d4 cxd4",
    "seven plies, with just enough history": "e4 c5 Nf3 d6 d4 cxd4 Nxd4",
    "White has castled, Black to move": "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O",
    "both have castled, sixteen plies": RUY_LOPEZ,
    "castling on the queenside": "d4 d5 Nc3 Nc6 Bf4 Bf5 Qd2 Qd7 O-O-O",
    "the start repeated": KNIGHTS_OUT_AND_BACK,
    "repetitions in the history only": f"{KNIGHTS_OUT_AND_BACK} Nf3 d5 d4",
    "the same board with other castling rights is no repetition": "e4 e5 Ke2 Ke7 Ke1 Ke8",
    "the same board without en passant is no repetition": "e4 a6 e5 d5 Nf3 Nf6 Ng1 Ng8",
    "each side has lost one castling right, White to move": "h4 a5 Rh3 Ra6",
    "each side has lost one castling right, Black to move": "h4 a5 Rh3 Ra6 d4",
    "en passant is possible": "e4 a6 e5 d5",
    "after en passant by White": "e4 a6 e5 d5 exd6",
    "after en passant by Black": "a3 e5 a4 e4 d4 exd3",
    "a promotion that takes a rook and its castling right": f"{BEFORE_PROMOTION} bxa8=Q",
    "an underpromotion in the history": f"{BEFORE_PROMOTION} bxc8=N e6",
    "the fifty-move counter at 99": "e4 e5 " + f"{KNIGHTS_OUT_AND_BACK} " * 24 + "Nc3 Nc6 Nf3",
    "the fifty-move counter reset by a capture": "e4 e5 Nf3 Nc6 Bc4 Nf6 Nxe5",
}


class Plane(NamedTuple):
    squares: int
    value: int


EMPTY = Plane(0, 0)


def constant(value: int) -> Plane:
    return Plane(chess.BB_ALL, value) if value else EMPTY


def position_planes(board: chess.Board, mover: chess.Color) -> list[Plane]:
    """The mover's pawns to king, the opponent's, and whether the position has occurred before."""
    planes = []
    for colour in (mover, not mover):
        for piece_type in chess.PIECE_TYPES:
            squares = board.pieces_mask(piece_type, colour)
            if mover == chess.BLACK:
                squares = chess.flip_vertical(squares)
            planes.append(Plane(squares, 1) if squares else EMPTY)
    planes.append(constant(int(board.is_repetition(2))))
    return planes


def encode(positions: list[chess.Board]) -> list[Plane]:
    """The planes of the last of a game's positions."""
    board = positions[-1]
    planes = []
    for earlier in reversed(positions[-HISTORY:]):
        planes += position_planes(earlier, board.turn)
    planes += [EMPTY] * (HISTORY * PLANES_PER_POSITION - len(planes))
    for colour in (board.turn, not board.turn):
        planes.append(constant(int(board.has_queenside_castling_rights(colour))))
        planes.append(constant(int(board.has_kingside_castling_rights(colour))))
    planes.append(constant(int(board.turn == chess.BLACK)))
    planes.append(constant(board.halfmove_clock))
    planes.append(constant(0))
    planes.append(constant(1))
    return planes


def record(name: str, moves: str) -> str:
    """One case as a line of JSON."""
    board = chess.Board()
    positions = [board.copy()]
    for move in moves.split():
        board.push_san(move)
        positions.append(board.copy())
    uci = " ".join(move.uci() for move in board.move_stack)
    return json.dumps({"name": name, "moves": uci, "planes": encode(positions)}, separators=(",", ":"))


def main() -> None:
    lines = [record(name, moves) for name, moves in CASES.items()]
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
