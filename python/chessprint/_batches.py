"""The batches that `train` takes, for a trainer of your own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from . import _native
from ._arguments import Path, Settings, at_least, options, snapshot
from ._dataset import Dataset
from ._errors import UsageError

try:
    from torch import distributed
    from torch.utils.data import IterableDataset, get_worker_info
except ImportError:
    distributed = get_worker_info = None
    IterableDataset = object

ADDRESS = re.compile(r"(https?://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):\d+")


class Batches(IterableDataset):  # type: ignore[misc]
    """The very games that `chessprint train` takes with these settings, as dicts of NumPy arrays and a `step`.

    Arrays are made on background threads, so a `DataLoader` needs no workers. With any number of them, and
    `batch_size=None`, it gives the same batches in the same order. docs/python.md lists each task's fields.

    Args:
        source: A `Dataset` or its path, or the "host:port" of `chessprint serve ingest`, or a list of those addresses.
        task: Whose batches.
        fields: The arrays that are wanted. No others are made.
        players: `batch.players`, which is GE2E's N.
        games: `batch.games`, which is GE2E's M.
        examples: `batch.examples`: the positions in a batch of moves, or the games in one of outcomes.
        seed: `train.seed`.
        steps: `train.steps`, which is the last step. In validation, `validate.batches`.
        start: The first step, from 1. To resume, give the one after the last that was taken.
        rank: Which share of each batch. The ranks' batches, joined in order, are the batch of one rank alone.
        world_size: How many shares there are. Each defaults to that of `torch.distributed` or `torchrun`.
        split: "validation" gives the batches that `train` validates on. For style, "all" gives every seat once.
        preset: The preset whose batches these are.
        token: That of the ingest services. It defaults to the variable CHESSPRINT_TOKEN, which stays out of pickles.
        settings: Any others, as {"batch.window": 32}, or the path of a TOML file.
    """

    def __init__(
        self,
        source: Path | Sequence[str],
        task: Literal["style", "moves", "outcome"] = "style",
        *,
        fields: Sequence[str] | None = None,
        players: int | None = None,
        games: int | None = None,
        examples: int | None = None,
        seed: int | None = None,
        steps: int | None = None,
        start: int = 1,
        rank: int | None = None,
        world_size: int | None = None,
        split: Literal["train", "validation", "all"] = "train",
        preset: str | None = None,
        token: str | None = None,
        settings: Settings = None,
    ) -> None:
        unused = {"examples": examples} if task == "style" else {"players": players, "games": games}
        for name, value in unused.items():
            if value is not None:
                raise UsageError(f"`{name}` does nothing for the task {task!r}")
        if split == "all" and steps is not None:
            raise UsageError('`steps` does nothing with split="all", which ends after the last seat')
        if world_size is None:
            world_size = ranks_of_this_process().world_size
        if rank is None:
            rank = ranks_of_this_process().rank if world_size > 1 else 0
        self._start = at_least("start", start, 1)
        self._settings = snapshot(settings)
        self._shorthands = {
            "preset": preset,
            "batch.players": players,
            "batch.games": games,
            "batch.examples": examples,
            "train.seed": seed,
            "validate.batches" if split == "validation" else "train.steps": steps,
        }
        addresses = addresses_in(source)
        self._dataset = None
        if not addresses and isinstance(source, str | os.PathLike):
            self._dataset = source if isinstance(source, Dataset) else Dataset(source)
        self._token = token
        self._fingerprint: str | None = None
        self._arguments = {
            "task": task,
            "addresses": addresses,
            "fields": [fields] if isinstance(fields, str) else fields and list(fields),
            "rank": at_least("rank", rank, 0),
            "world_size": at_least("world_size", world_size, 1),
            "split": split,
        }
        self._opened: dict[int, _native.Batches] = {}
        self._fingerprint = self._open().fingerprint()

    def _open(self) -> _native.Batches:
        """Each process opens its own, since a fork may copy a lock that one of the parent's threads holds."""
        process = os.getpid()
        if process not in self._opened:
            arguments = self._arguments | {
                "folder": self._dataset.local_folder if self._dataset else None,
                "token": self._token or os.environ.get("CHESSPRINT_TOKEN") or None,
                "fingerprint": self._fingerprint,
            }
            self._opened[process] = _native.Batches(arguments, options(self._settings, self._shorthands))
        return self._opened[process]

    @property
    def player_count(self) -> int:
        """How many players the dataset has. The field `players` is below this."""
        return self._open().player_count()

    @property
    def held_out(self) -> list[int]:
        """The rows of the players who are in no training batch. `evaluate` quotes its figures for them."""
        return self._open().held_out()

    def __len__(self) -> int:
        return max(0, self._open().last_step() - self._start + 1)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = get_worker_info() if get_worker_info else None
        if worker is None:
            return self._open().stream(self._start, 1)
        # A DataLoader asks its workers in turn.
        return self._open().stream(self._start + worker.id, worker.num_workers)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": {}}


def addresses_in(source: Path | Sequence[str]) -> list[str]:
    """Empty if `source` is a dataset."""
    if isinstance(source, str):
        return [source] if ADDRESS.fullmatch(source) and not os.path.exists(source) else []
    return [] if isinstance(source, os.PathLike) else list(source)


class Ranks(NamedTuple):
    rank: int
    world_size: int


def ranks_of_this_process() -> Ranks:
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Ranks(distributed.get_rank(), distributed.get_world_size())
    return Ranks(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
