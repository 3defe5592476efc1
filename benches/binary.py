"""Calling chessprint from a benchmark. This needs only the standard library."""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The PyTorch twins have none.
NO_DROPOUT = [f"--set=model.compact.{kind}_dropout=0" for kind in ("feature", "game_feature", "move", "opening")]


def batch(players: int, games: int, shards: int) -> list[str]:
    sizes = {"players": players, "games": games, "shards": shards}
    return [word for name, size in sizes.items() for word in ("--set", f"batch.{name}={size}")]


@dataclass
class Binary:
    path: str
    device: str

    def command(self, *words: str | Path) -> list[str | Path]:
        return [self.path, *words, "--device", self.device, "--json"]

    def run(self, *words: str | Path) -> list[dict[str, Any]]:
        """The JSON lines that a command prints. If it fails, this process exits too."""
        process = subprocess.run(self.command(*words), stdout=subprocess.PIPE)
        if process.returncode != 0:
            raise SystemExit(f"chessprint {words[0]} exited with {process.returncode}")
        return [json.loads(line) for line in process.stdout.splitlines()]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """With the arguments that say which chessprint to run, where, and with what settings."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--binary", default="chessprint", help="the chessprint to run")
    parser.add_argument("--device", default="cuda:0", help="chessprint's device")
    parser.add_argument("flags", nargs="*", help="after --, flags for chessprint, such as --preset thesis-512")
    return parser
