#!/usr/bin/env python3
"""Time `enroll` and `evaluate` with many players.

The players are simulated: each is dealt random games of the .pgn.zst files that you name. So the times and the memory
mean something, and the accuracy does not. Needs zstd, and 15 GB of disk for a million players.
"""

import argparse
import random
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cargo import build
from cost import measure
from ingest import movetexts


def write_games(folder: Path, sources: list[Path], players: int, asked: int) -> None:
    """Everyone has one game, and the first `asked` have a second, which makes a query."""
    random.seed(1)
    moves = movetexts(sources)

    def game(number: int, white: str, black: str) -> str:
        tags = f'[White "{white}"]\n[Black "{black}"]\n[Round "{number}"]\n[TimeControl "180+1"]'
        return f"{tags}\n\n{random.choice(moves)} *\n\n"

    whites = [*range(0, players, 2), *range(0, asked, 2)]
    with subprocess.Popen(["zstd", "-1qo", folder / "games.pgn.zst"], stdin=subprocess.PIPE, text=True) as packer:
        assert packer.stdin
        packer.stdin.writelines(game(number, f"p{white}", f"p{white + 1}") for number, white in enumerate(whites))
    (folder / "query.pgn").write_text("".join(game(number, "someone", "?") for number in range(20)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a run that has finished, and will get one more report")
    parser.add_argument("sources", nargs="+", type=Path, help=".pgn.zst files to take games from")
    parser.add_argument("--players", type=int, default=105_110)
    parser.add_argument("--asked", type=int, help="how many of them `evaluate` asks for; by default all")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    args = parser.parse_args()
    chessprint = args.binary or build("--bin", "chessprint")
    with tempfile.TemporaryDirectory() as name:
        folder, data, gallery = Path(name), Path(name) / "data", Path(name) / "gallery"
        # By another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_games, folder, args.sources, args.players, args.asked or args.players).result()
        measure([chessprint, "ingest", folder / "games.pgn.zst", "--select", "all", "--out", data], None, 1)

        def row(title: str, command: list[str | Path]) -> None:
            cost = measure(command, None, 1)
            print(f"| {title} | {cost.wall_seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.peak_mib:.0f} |", flush=True)

        print(f"| {args.players:,} players | Wall s | CPU s | Peak MiB |\n|---|---|---|---|")
        row("`enroll --data`", [chessprint, "enroll", "--data", data, "--model", args.model, "--out", gallery])
        row("`evaluate`", [chessprint, "evaluate", args.model, "--data", data])


if __name__ == "__main__":
    main()
