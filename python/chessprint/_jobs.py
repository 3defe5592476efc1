"""The commands that write folders, as functions.

Each takes `settings`: any of those that `chessprint config` lists, as {"train.steps": 100}, or the path of a TOML file.
`on_progress(stage, done, total)` is called in the caller's thread, up to twenty times a second. After Ctrl-C, the same
call takes up what was saved.
"""

from __future__ import annotations

import pathlib
import tempfile
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from . import _arguments, _native
from ._arguments import Line, OnProgress, Path, Settings, Sources, at_least, line, lines, options

if TYPE_CHECKING:
    import pyarrow


def simulate(folder: Path) -> list[pathlib.Path]:
    """Writes three monthly dumps of 200 simulated players, for trying things out, and returns them oldest first."""
    return _native.simulate(folder, options())


def ingest(
    sources: Sources,
    out: Path,
    *,
    select: str | None = None,
    min_games: int | None = None,
    settings: Settings = None,
    on_progress: OnProgress = None,
) -> Line:
    """Selects players from `sources`, and writes their games as a dataset in `out`. Returns the counts."""
    shorthands = {"select.rule": select, "select.min_games": min_games}
    return line(_native.ingest(_arguments.sources(sources), out, options(settings, shorthands, on_progress)))


def train(
    task: Literal["style", "moves", "outcome"],
    data: Path,
    out: Path,
    *,
    preset: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    init: Path | None = None,
    style: Path | None = None,
    base: Path | None = None,
    settings: Settings = None,
    on_progress: OnProgress = None,
) -> Line:
    """Trains a model in the run `out`, or resumes training it. Returns its file, its steps and its last loss.

    `init` is a run to start from, or a safetensors file of weights. For moves, `style` is the style run whose vectors
    say who is to move, and `base` is a run, or a network such as Maia or Maia-3, to start from.
    """
    arguments = {"task": task, "data": data, "out": out, "init": init, "style": style, "base": base}
    shorthands = {"preset": preset, "train.steps": steps, "train.seed": seed, "runtime.device": device}
    return line(_native.train(arguments, options(settings, shorthands, on_progress)))


def evaluate(
    run: Path,
    *,
    data: Path | None = None,
    checkpoint: int | None = None,
    against: Path | None = None,
    quick: bool | None = None,
    device: str | None = None,
    settings: Settings = None,
    on_progress: OnProgress = None,
) -> Line:
    """Measures a run's model, on its own dataset or on `data`. Returns the main figures, and where the report is."""
    shorthands = {"evaluate.quick": quick, "runtime.device": device}
    if checkpoint is not None:
        at_least("checkpoint", checkpoint, 0)
    return line(_native.evaluate(run, data, checkpoint, against, options(settings, shorthands, on_progress)))


def evaluate_vectors(
    vectors: Path | pyarrow.Table,
    data: Path,
    out: Path,
    *,
    quick: bool | None = None,
    settings: Settings = None,
    on_progress: OnProgress = None,
) -> Line:
    """Measures anyone's game vectors as `evaluate` does a style model, and writes the report into the folder `out`.

    `vectors` is a table or an Arrow file with `game` (the game's `key`), `black` and `vector` for each seat of `data`.
    A player's vector is the mean of their games'.
    """
    import pyarrow

    given = options(settings, {"evaluate.quick": quick}, on_progress)
    if not isinstance(vectors, pyarrow.Table):
        return line(_native.evaluate_vectors(vectors, data, out, given))
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder, "table.arrow")
        with pyarrow.ipc.new_file(file, vectors.schema) as writer:
            writer.write_table(vectors.unify_dictionaries())
        return line(_native.evaluate_vectors(file, data, out, given))


def enroll(
    sources: Sources = (),
    *,
    out: Path,
    data: Path | None = None,
    model: Path | None = None,
    add: bool = False,
    merge: bool = False,
    replace: bool = False,
    players: Iterable[str] = (),
    min_games: int | None = None,
    latest: int | None = None,
    skip_moves: int | None = None,
    device: str | None = None,
    settings: Settings = None,
    on_progress: OnProgress = None,
) -> Line:
    """Builds the gallery `out`: a vector by the style run `model` for each named player of `sources`, or of `data`.

    The other arguments are the flags of `chessprint enroll`.
    """
    arguments = {
        "sources": _arguments.sources(sources),
        "data": data,
        "model": model,
        "out": out,
        "add": add,
        "merge": merge,
        "replace": replace,
        "players": [players] if isinstance(players, str) else list(players),
        "min_games": at_least("min_games", min_games or 0, 0),
        "latest": None if latest is None else at_least("latest", latest, 1),
        "skip_moves": None if skip_moves is None else at_least("skip_moves", skip_moves, 0),
    }
    return line(_native.enroll(arguments, options(settings, {"runtime.device": device}, on_progress)))


def forget(
    names: str | Iterable[str],
    *,
    gallery: Path | None = None,
    data: Path | None = None,
    model: Path | None = None,
    settings: Settings = None,
) -> list[Line]:
    """Removes people from a gallery, a dataset and a run's reports, and keeps them out.

    Returns for each place what was removed, and what cannot be.
    """
    people = [names] if isinstance(names, str) else list(names)
    return lines(_native.forget({"names": people, "gallery": gallery, "data": data, "model": model}, options(settings)))
