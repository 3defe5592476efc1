"""The batches that `train` takes, for a trainer of your own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from . import _native
from ._arguments import Path, Settings, at_least, options
from ._dataset import Dataset

try:
    from torch import distributed
    from torch.utils.data import IterableDataset, get_worker_info
except ImportError:
    distributed = get_worker_info = None
    IterableDataset = object

ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+):\d+")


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
        world_size: How many shares there are. Both default to those of `torch.distributed` or `torchrun`.
        split: "validation" gives the batches that `train` validates on. For style, "all" gives every seat once.
        preset: The preset whose batches these are.
        token: That of the ingest services. It defaults to the variable CHESSPRINT_TOKEN.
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
        if rank is None and world_size is None:
            rank, world_size = rank_of_this_process()
        self._start = at_least("start", start, 1)
        self._settings = settings
        self._shorthands = {
            "preset": preset,
            "batch.players": players,
            "batch.games": games,
            "batch.examples": examples,
            "train.seed": seed,
            "validate.batches" if split == "validation" else "train.steps": steps,
        }
        addresses = addresses_in(source)
        # It keeps the copy of a dataset on S3 alive.
        self._dataset = None
        if not addresses and isinstance(source, str | os.PathLike):
            self._dataset = source if isinstance(source, Dataset) else Dataset(source)
        self._arguments = {
            "task": task,
            "folder": self._dataset.local_folder if self._dataset else None,
            "addresses": addresses,
            "token": token or os.environ.get("CHESSPRINT_TOKEN") or None,
            "fields": [fields] if isinstance(fields, str) else fields and list(fields),
            "rank": at_least("rank", rank or 0, 0),
            "world_size": at_least("world_size", 1 if world_size is None else world_size, 1),
            "split": split,
        }
        self._opened: dict[int, _native.Batches] = {}
        self._open()

    def _open(self) -> _native.Batches:
        """Each process opens its own, since a fork may copy a lock that one of the parent's threads holds."""
        process = os.getpid()
        if process not in self._opened:
            self._opened[process] = _native.Batches(self._arguments, options(self._settings, self._shorthands))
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
        return self.__dict__ | {"_opened": {}, "_dataset": None}


def addresses_in(source: Path | Sequence[str]) -> list[str]:
    """Empty if `source` is a dataset."""
    if isinstance(source, str):
        return [source] if ADDRESS.fullmatch(source) and not os.path.exists(source) else []
    return [] if isinstance(source, os.PathLike) else list(source)


def rank_of_this_process() -> tuple[int, int]:
    """And how many ranks there are."""
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
