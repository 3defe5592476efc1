"""A dataset's tables."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from . import _native
from ._arguments import Path, options
from ._errors import UsageError

if TYPE_CHECKING:
    import pyarrow
    from numpy.typing import ArrayLike


class Dataset(os.PathLike[str]):
    """A folder or S3 URL that `ingest` wrote. It can be given wherever the path of a dataset can.

    Each table is verified when it is first used, and is then mapped from the disk, so it may be larger than memory.
    docs/formats.md lists the columns.
    """

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)
        self._native = _native.Dataset(path, options())
        if not self._path.startswith("s3://"):
            self._path = os.path.abspath(self._native.local_folder())

    @cached_property
    def players(self) -> pyarrow.Table:
        """`name` and `games`, by name. A player's row is their number in the other tables and in batches.

        Someone who was forgotten leaves a row with no name and no games.
        """
        return self._table("players")

    @cached_property
    def games(self) -> pyarrow.Table:
        """Each game's `key`, players, ratings, date, result, `moves` and `clocks`, in the order of the input."""
        return self._table("games")

    @cached_property
    def seats(self) -> pyarrow.Table:
        """`player`, `game` and `black`: a row for each game of each player, by player and then by time."""
        return self._table("seats")

    @property
    def fingerprint(self) -> str:
        """Equal for datasets that hold the same games and players."""
        return self._native.fingerprint()

    @property
    def local_folder(self) -> str:
        """Where it is on the disk. The copy of a dataset on S3 lasts as long as this object."""
        return os.path.abspath(self._native.local_folder()) if self._path.startswith("s3://") else self._path

    def vector_table(self, seats: ArrayLike, vectors: ArrayLike) -> pyarrow.Table:
        """The table that `evaluate_vectors` takes, from rows of `seats` and a vector for each, as (seats, width)."""
        import numpy
        import pyarrow

        # PyTorch's tensors may be on a GPU, in bfloat16 or part of a graph.
        if hasattr(seats, "cpu"):
            seats = seats.cpu()
        if hasattr(vectors, "detach"):
            vectors = vectors.detach().float().cpu()
        chosen = self.seats.take(numpy.asarray(seats))
        values = numpy.asarray(vectors, dtype=numpy.float32)
        if values.ndim != 2 or len(values) != len(chosen):
            raise UsageError(
                f"{len(chosen)} seats need vectors of the shape ({len(chosen)}, width), not {values.shape}"
            )
        columns = {
            "game": self.games["key"].take(chosen["game"]),
            "player": self.players["name"].take(chosen["player"]),
            "black": chosen["black"],
            "vector": pyarrow.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]),
        }
        return pyarrow.table(columns)

    def _table(self, name: str) -> pyarrow.Table:
        import pyarrow

        files = self._native.table_files(name, options())
        return pyarrow.concat_tables(pyarrow.ipc.open_file(pyarrow.memory_map(str(file))).read_all() for file in files)

    def __fspath__(self) -> str:
        return self._path

    def __reduce__(self) -> tuple[type[Dataset], tuple[str]]:
        return Dataset, (self._path,)

    def __repr__(self) -> str:
        return f"Dataset({self._path!r})"
