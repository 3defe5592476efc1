"""Simulated games and small models, made once. The tests use the package that is installed."""

import json
import subprocess
import sys
from pathlib import Path

import chessprint
import numpy
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-P", "-m", "chessprint"]
SMALL_BATCH = {"batch.players": 8, "batch.games": 4, "batch.examples": 24}
QUICK_FITTING = {"whitening.players": 40, "whitening.games": 8, "calibration.players": 12}
TINY_THESIS = {
    f"model.thesis.{key}": value
    for key, value in dict(blocks=1, filters=8, move_width=16, width=16, layers=1, heads=2, head_size=8, mlp=16).items()
}


def command(*words):
    """The lines that the command prints with --json."""
    done = subprocess.run([*COMMAND, *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def vectors_of(table):
    return numpy.stack(table["vector"].to_numpy(zero_copy_only=False))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("chessprint")


@pytest.fixture(scope="session")
def months(folder):
    return chessprint.simulate(folder / "games")


@pytest.fixture(scope="session")
def data(folder, months):
    chessprint.ingest(months, folder / "data")
    return chessprint.Dataset(folder / "data")


@pytest.fixture(scope="session")
def some_games(folder, months):
    """A file of six games with fine clocks, and two with none, of which one has only White's first move."""
    import pyarrow

    text = pyarrow.input_stream(months[2]).read().decode()
    first = "[Event ".join(text.split("[Event ")[:7])
    typed = '[White "alder"]\n[Black "?"]\n\n1. e4 *\n\n[White "alder"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bc4 Nf6 4. O-O *\n'
    path = folder / "some.pgn"
    path.write_text(first + typed)
    return path


@pytest.fixture(scope="session")
def style_run(folder, data):
    """Without a repertoire, so that a player's vector is the network's part alone."""
    settings = {"model.repertoire.width": 0}
    chessprint.train("style", data, folder / "style", preset="demo", steps=40, settings=settings)
    return folder / "style"


@pytest.fixture(scope="session")
def thesis_run(folder, data):
    settings = SMALL_BATCH | QUICK_FITTING | TINY_THESIS
    chessprint.train("style", data, folder / "thesis", preset="thesis-small", steps=3, settings=settings)
    return folder / "thesis"


@pytest.fixture(scope="session")
def gallery(folder, data, style_run):
    chessprint.enroll(data=data, model=style_run, out=folder / "gallery")
    return folder / "gallery"


@pytest.fixture(scope="session")
def moves_run(folder, data, style_run):
    chessprint.train(
        "moves", data, folder / "moves", style=style_run, steps=30, settings=SMALL_BATCH | {"schedule.warmup": 0}
    )
    return folder / "moves"
