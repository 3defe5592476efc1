"""Models and galleries, which are opened once and may be asked from any thread.

Games are given as on the command line, as a source or a list of them. Bytes or an open file are the games themselves.
Answers are the lines that the command prints with --json.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from . import _arguments, _native
from ._arguments import Games, Line, Path, Settings, absolute, at_least, line, lines, options, snapshot
from ._dataset import Dataset
from ._errors import UsageError

if TYPE_CHECKING:
    import pyarrow
    from numpy.typing import NDArray

    from .torch import MoveNetwork, StyleEmbedder

MAX_RATING = 4000
# An export traces a network on these. Their lengths differ, so that it takes no size for a constant.
SAMPLE_GAMES = (
    b'[Result "*"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bb5 *\n\n[Result "*"]\n\n1. d4 d5 2. c4 e6 3. Nc3 Nf6 4. Bg5 Be7 *\n'
)


def table(batches: list[pyarrow.RecordBatch]) -> pyarrow.Table:
    import pyarrow

    return pyarrow.Table.from_batches(batches)


class Opened:
    """A pickle holds only how it was opened, so another process opens the same files."""

    def __init__(self, path: Path, device: str | None, settings: Settings, **others: object) -> None:
        self._path = absolute(path)
        self._settings = snapshot(settings)
        self._keywords = {"device": device, "settings": self._settings, **others}

    def __reduce__(self) -> tuple[Callable[[str], Self], tuple[str]]:
        opener: Callable[..., Self] = type(self)
        return partial(opener, **self._keywords), (self._path,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._path!r})"


class StyleModel(Opened):
    """The model of a run of `train style`, which turns one player's moves in one game into a vector."""

    def __init__(self, run: Path, *, device: str | None = None, settings: Settings = None) -> None:
        super().__init__(run, device, settings)
        self._native = _native.StyleModel(run, options(settings, {"runtime.device": device}))

    def embed(self, games: Games) -> pyarrow.Table:
        """A row for each seat: `game` (its key), `player`, `black` and `vector`, as `chessprint embed` writes.

        A vector is at unit length, or zero if the player made no move. A `Dataset` gives only its players' seats.
        """
        if isinstance(games, Dataset):
            return table(self._native.embed_dataset(games.local_folder, options(self._settings)))
        return table(self._native.embed(_arguments.games(games), options(self._settings)))

    def verify(
        self,
        first: Games,
        second: Games,
        *,
        player: str | None = None,
        other: str | None = None,
        prior: float | None = None,
    ) -> Line:
        """Whether `player` in the first games is `other` in the second. Each defaults to whoever has the most."""
        sets = [(_arguments.games(first), player), (_arguments.games(second), other)]
        return line(self._native.verify(sets, options(self._settings, {"identify.prior": prior})))

    def encode(self, games: Games) -> dict[str, NDArray[Any]]:
        """The inputs of `to_torch` and of the ONNX model, for both seats of each game."""
        return self._native.encode(_arguments.games(games), options(self._settings))

    def to_torch(self) -> StyleEmbedder:
        """A PyTorch module from `encode`'s arrays to `embed`'s vectors. Its `network` has the weights."""
        from .torch import StyleEmbedder

        config, tensors = self._native.network()
        module = StyleEmbedder(json.loads(config)["model"], tensors)
        module.eval()
        return module

    def export_onnx(self, path: Path) -> None:
        """Writes `to_torch` as ONNX. It needs the extra `onnx`."""
        from .torch import export_onnx

        export_onnx(self.to_torch(), self.encode(SAMPLE_GAMES), "vectors", path)


class Gallery(Opened):
    """A folder that `enroll` wrote. A match is a lead, and not proof."""

    def __init__(self, path: Path, *, device: str | None = None, settings: Settings = None) -> None:
        super().__init__(path, device, settings)
        self._native = _native.Gallery(path, options(settings, {"runtime.device": device}))

    def __len__(self) -> int:
        return self._native.player_count()

    def vectors(self) -> pyarrow.Table:
        """Each enrolled `player`, with their number of `games` and their `vector`."""
        return table(self._native.vectors(options(self._settings)))

    def identify(
        self, games: Games, *, player: str | None = None, top: int = 5, prior: float | None = None
    ) -> list[Line]:
        """For each named player of the games, or for `player` alone, the `top` closest of those who are enrolled."""
        given = options(self._settings, {"identify.prior": prior})
        return lines(self._native.identify(_arguments.games(games), player, at_least("top", top, 1), given))

    def verify(
        self,
        first: Games,
        second: Games,
        *,
        player: str | None = None,
        other: str | None = None,
        prior: float | None = None,
    ) -> Line:
        """As `StyleModel.verify`, with this gallery's model and without the moves that it ignores."""
        sets = [(_arguments.games(first), player), (_arguments.games(second), other)]
        return line(self._native.verify(sets, options(self._settings, {"identify.prior": prior})))

    def similar(self, games: Games | None = None, *, player: str | None = None, top: int = 10) -> Line:
        """The enrolled players who play most like `player`, or like whoever has the most of the games."""
        given = None if games is None else _arguments.games(games)
        return line(self._native.similar(given, player, at_least("top", top, 1), options(self._settings)))


class MoveModel(Opened):
    """A run of `train moves` or `mimic`, or the file of an lc0 network such as Maia.

    The players of a `gallery` get predictions of their own.
    """

    def __init__(
        self, model: Path, *, gallery: Path | None = None, device: str | None = None, settings: Settings = None
    ) -> None:
        super().__init__(model, device, settings, gallery=gallery and absolute(gallery))
        self._native = _native.MoveModel(model, gallery, options(settings, {"runtime.device": device}))

    def predict(
        self,
        games: Games | None = None,
        *,
        moves: str | Sequence[object] | None = None,
        fen: str | None = None,
        top: int = 5,
        as_player: str | None = None,
        rating: int | None = None,
    ) -> list[Line]:
        """The `top` likeliest moves at each ply of `games`, or after the line `moves` from `fen` or from the start.

        A line is text or a list of moves, in SAN or UCI. `as_player` takes every move to be that player's.
        `rating` is both players', where none is known.
        """
        arguments = move_arguments(games, moves, fen, as_player, rating) | {"top": at_least("top", top, 1)}
        return lines(self._native.predict(arguments, options(self._settings)))

    def encode(
        self,
        games: Games | None = None,
        *,
        moves: str | Sequence[object] | None = None,
        fen: str | None = None,
        as_player: str | None = None,
        rating: int | None = None,
    ) -> dict[str, NDArray[Any]]:
        """The inputs of `to_torch` and of the ONNX model, for each ply that `predict` gives."""
        arguments = move_arguments(games, moves, fen, as_player, rating) | {"top": 1}
        return self._native.encode(arguments, options(self._settings))

    def to_torch(self) -> MoveNetwork:
        """A PyTorch module from `encode`'s arrays to logits, of its own network alone."""
        from .torch import MoveNetwork

        config, tensors = self._native.network()
        module = MoveNetwork(json.loads(config)["model"], tensors)
        module.eval()
        return module

    def export_onnx(self, path: Path) -> None:
        """Writes `to_torch` as ONNX. It needs the extra `onnx`."""
        from .torch import export_onnx

        export_onnx(self.to_torch(), self.encode(SAMPLE_GAMES), "logits", path)


def move_arguments(
    games: Games | None,
    moves: str | Sequence[object] | None,
    fen: str | None,
    as_player: str | None,
    rating: int | None,
) -> dict[str, object]:
    if (games is None) == (moves is None and fen is None):
        raise UsageError("give either games, or a line of moves or a FEN")
    if rating is not None and not 1 <= rating <= MAX_RATING:
        raise UsageError(f"rating is {rating}, and must be from 1 to {MAX_RATING}")
    given = None if games is None else _arguments.games(games)
    if not isinstance(moves, str):
        moves = " ".join(map(str, moves or ()))
    return {"games": given, "moves": moves, "fen": fen, "as_player": as_player, "rating": rating}


class OutcomeModel(Opened):
    """The model of a run of `train outcome`."""

    def __init__(self, run: Path, *, device: str | None = None, settings: Settings = None) -> None:
        super().__init__(run, device, settings)
        self._native = _native.OutcomeModel(run, options(settings, {"runtime.device": device}))

    def predict(self, games: Games, *, every_ply: bool = False) -> list[Line]:
        """The chances of each result after each game's last move, or after every ply, taking it as still running."""
        forecasts = lines(self._native.predict(_arguments.games(games), every_ply, options(self._settings)))
        if not every_ply:
            for forecast in forecasts:
                forecast.pop("turning_point", None)
        return forecasts
