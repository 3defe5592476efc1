#!/usr/bin/env python3
"""Compute the vectors of a dataset's busiest players in PyTorch, and hold them to those of a gallery.

The folder is one that `chessprint run` wrote. Exits with 1 if the vectors differ.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.dataset
import torch
from safetensors.torch import load_file

import twins

# A gallery keeps its vectors in float16.
TOLERANCE = 2e-3


def table(*files: Path) -> pyarrow.Table:
    return pyarrow.dataset.dataset(sorted(files), format="arrow").to_table()


def chessprint(*words: str | Path) -> None:
    subprocess.run(["chessprint", *words], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_grad_enabled(False)

    run, largest = twins.Run(folder / "run"), 0.0
    players = table(*folder.glob("data/players-*.arrow")).sort_by([("games", "descending")])
    with tempfile.TemporaryDirectory() as scratch:
        exported, encoded = Path(scratch, "gallery.arrow"), Path(scratch, "games.safetensors")
        chessprint("export", folder / "gallery", "--out", exported)
        gallery = table(exported)
        for name in players["name"][:5].to_pylist():
            row = gallery.filter(pyarrow.dataset.field("player") == name).to_pylist()[0]
            games = (f"--player={name}", f"--latest={row['games']}")
            chessprint("encode", folder / "data", "--model", folder / "run", *games, "--out", encoded)
            ours = run.player_vector(load_file(encoded))
            # The rest of a gallery's vector is the repertoire, which is counted and needs no network.
            theirs = torch.nn.functional.normalize(torch.tensor(row["vector"][: len(ours)]), dim=0)
            distance = float((ours - theirs).norm())
            print(f"{name!r}, from {row['games']} games: the vectors are {distance:.1e} apart")
            largest = max(distance, largest)
    sys.exit(0 if largest < TOLERANCE else "PyTorch's vectors are not the gallery's")


if __name__ == "__main__":
    main()
