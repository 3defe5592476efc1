#!/usr/bin/env python3
"""Time ingest beside pgn-reader and `zstd -t`, on dumps in Lichess's layout and framing.

The moves come from the .pgn.zst files that you name. The headers are generated, with 20 players who
meet the thesis's criteria among 200,000 who do not. Needs zstd and pzstd.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cargo import build
from cost import measure

MONTHS = ("2021.12", "2022.06", "2022.12")
GAMES = 300_000
REGULARS, STRANGERS = 20, 200_000


def movetexts(sources: list[Path]) -> list[str]:
    """The sources' moves on one line each, with clocks as Lichess writes them and without results."""
    text = subprocess.run(["zstd", "-dc", *sources], check=True, capture_output=True).stdout.decode(errors="replace")
    games = (game.partition("\n\n")[2].split()[:-1] for game in text.replace("\r", "").split('[Event "')[1:])
    return [re.sub(r"\{\[%clk ([\d:]+)[.\d]*\]\}", r"{ [%clk \1] }", " ".join(words)) for words in games if words]


def games(numbers: range, month: str, moves: list[str], players: Callable[[int], tuple[str, str]]) -> Iterator[str]:
    for index, number in enumerate(numbers):
        day, second = divmod(index * 27 * 86_400 // len(numbers), 86_400)
        date, (white, black), result = f"{month}.{day + 2:02}", players(number), random.choice(("1-0", "0-1"))
        yield (
            f'[Event "Rated Blitz game"]\n[Site "https://lichess.org/{number * 2_654_435_761 % 2**32:08x}"]\n'
            f'[Date "{date}"]\n[Round "-"]\n[White "{white}"]\n[Black "{black}"]\n[Result "{result}"]\n'
            f'[UTCDate "{date}"]\n[UTCTime "{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"]\n'
            f'[WhiteElo "{1450 + number % 97}"]\n[BlackElo "{1450 + number % 89}"]\n'
            '[WhiteRatingDiff "+6"]\n[BlackRatingDiff "-6"]\n[ECO "A00"]\n[Opening "Unclassified Opening"]\n'
            f'[TimeControl "180+1"]\n[Termination "Normal"]\n\n{moves[number % len(moves)]} {result}\n\n'
        )


def usual_players(_number: int) -> tuple[str, str]:
    """One game in twelve has a regular."""
    white, black = (
        f"regular{random.randrange(REGULARS)}" if random.random() < 1 / 24 else f"u{random.randrange(STRANGERS)}"
        for _ in range(2)
    )
    return white, black


def distinct_players(number: int) -> tuple[str, str]:
    return f"white{number}", f"black{number}"


def write_dumps(folder: Path, count: int, sources: list[Path], months: tuple[str, ...]) -> list[Path]:
    """Without sources, each game is two moves by two new players."""
    random.seed(1)
    moves, players = (movetexts(sources), usual_players) if sources else (["1. e4 e5"], distinct_players)
    paths = [folder / f"{count}-{month}.pgn.zst" for month in months]
    for index, (month, path) in enumerate(zip(months, paths, strict=True)):
        numbers = range(index * count // len(months), (index + 1) * count // len(months))
        # Lichess's level 19 would take hours. Levels 9 and 3 make frames of 16 and 8 MiB.
        command = ["pzstd", "-9" if count <= GAMES else "-3", "-q", "-o", str(path), "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as packer:
            assert packer.stdin
            packer.stdin.writelines(games(numbers, month, moves, players))
    return paths


def dumps(folder: Path, count: int, sources: list[Path], months: tuple[str, ...] = MONTHS) -> list[Path]:
    """Written by another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_dumps, folder, count, sources, months).result()


def table(title: str, commands: dict[str, list[str | Path]], paths: list[Path], out: Path, repeats: int) -> None:
    print(f"\n{title}, {sum(path.stat().st_size for path in paths) / 1e6:,.0f} MB compressed\n")
    print("| Program | CPU s | Times zstd's | Wall s | Peak MiB |\n|---|---|---|---|---|")
    floor = measure(["zstd", "-tq", *paths], out, repeats)
    costs = {name: measure([*command, *paths], out, repeats) for name, command in commands.items()}
    for name, cost in ({"`zstd -t`": floor} | costs).items():
        ratio = cost.cpu_seconds / floor.cpu_seconds
        print(f"| {name} | {cost.cpu_seconds:.2f} | {ratio:.2f} | {cost.wall_seconds:.2f} | {cost.peak_mib:.0f} |")
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help=".pgn.zst files to take moves from")
    parser.add_argument("--scale", action="store_true", help="also ten times the games, and ten million players")
    args = parser.parse_args()
    chessprint, peer = build("--bin", "chessprint"), build("--example", "pgn_reader")
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name) / "data"
        ingest: list[str | Path] = [chessprint, "ingest", "--out", out]
        ours = {f"`--select {rule}`": [*ingest, "--select", rule] for rule in ("thesis", "all")}
        table(f"{GAMES:,} games", {"pgn-reader": [peer], **ours}, dumps(folder, GAMES, args.sources), out, 3)
        if args.scale:
            table(f"{10 * GAMES:,} games", ours, dumps(folder, 10 * GAMES, args.sources), out, 1)
            crowd = {"census": [*ingest, "--stage", "census"], "`--select all`": ours["`--select all`"]}
            table("10,000,000 players in one source", crowd, dumps(folder, 5_000_000, [], MONTHS[:1]), out, 1)


if __name__ == "__main__":
    main()
