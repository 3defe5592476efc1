"""The 1,858 moves of a flat policy, in the order of lc0, and where each is on the board.

Moves are seen from the mover's side, so the mover is always White. Square 0 is a1, and square 1 is b1.
"""

from dataclasses import dataclass

# As (files, ranks), clockwise.
QUEEN_STEPS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
KNIGHT_STEPS = [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)]
MAX_DISTANCE = 7
FIRST_KNIGHT_PLANE = 56
FIRST_PROMOTION_PLANE = 64
PLANES = 80
# The two kinds of policy order the promotions differently. Promoting to a knight counts as the plain move.
FLAT_PROMOTIONS = "qrb"
PLANE_PROMOTIONS = "rbq"


@dataclass(frozen=True)
class PolicyMove:
    origin: int
    target: int
    # Of a convolutional policy, which has the move on its origin.
    plane: int
    promotion: str = ""

    def uci(self) -> str:
        """As the mover sees it. Castling is the king taking its rook."""
        squares = (f"{'abcdefgh'[square % 8]}{square // 8 + 1}" for square in (self.origin, self.target))
        return "".join(squares) + self.promotion


def plane_of(files: int, ranks: int) -> int | None:
    """None if neither a queen nor a knight moves so."""
    if (files, ranks) in KNIGHT_STEPS:
        return FIRST_KNIGHT_PLANE + KNIGHT_STEPS.index((files, ranks))
    distance = max(abs(files), abs(ranks))
    for direction, (file_step, rank_step) in enumerate(QUEEN_STEPS):
        if distance > 0 and (files, ranks) == (distance * file_step, distance * rank_step):
            return MAX_DISTANCE * direction + distance - 1
    return None


def all_moves() -> list[PolicyMove]:
    moves = []
    for origin in range(64):
        for target in range(64):
            plane = plane_of(target % 8 - origin % 8, target // 8 - origin // 8)
            if plane is not None:
                moves.append(PolicyMove(origin, target, plane))
    for file in range(8):
        for target_file in range(max(file - 1, 0), min(file + 2, 8)):
            for promotion in FLAT_PROMOTIONS:
                plane = FIRST_PROMOTION_PLANE + 3 * (target_file - file + 1) + PLANE_PROMOTIONS.index(promotion)
                moves.append(PolicyMove(48 + file, 56 + target_file, plane, promotion))
    return moves


MOVES = all_moves()
