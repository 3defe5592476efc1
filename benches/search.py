#!/usr/bin/env python3
"""Time a search through the index beside exact search and `cat`, and measure how far its answers are the exact ones.

Real players are enrolled from --enrolled, and asked for by --asked. Simulated ones, each dealt one random game of
--crowd, bring the gallery up to --players. Needs zstd, and 15 GB of disk for a million players.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from cargo import build
from cost import measure
from gallery import write_games
from query_service import serve

EXACT = "--set=identify.exact=true"
SERVED_QUERIES = 200


def lines(*command: str | Path) -> list[dict[str, Any]]:
    output = subprocess.run([*command, "--json"], check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
    return [json.loads(line) for line in output.splitlines()]


def print_row(title: str, command: list[str | Path], repeats: int = 1) -> None:
    cost = measure(command, None, repeats)
    print(f"| {title} | {1000 * cost.wall_seconds:,.0f} | {cost.peak_mib:,.0f} |", flush=True)


def print_served(chessprint: str | Path, gallery: Path, query: bytes) -> None:
    with serve(chessprint, "--gallery", gallery) as service:
        connection = service.connect()
        seconds = []
        for _ in range(SERVED_QUERIES):
            began = time.perf_counter()
            status, answer = service.ask(connection, "identify", query)
            seconds.append(time.perf_counter() - began)
            assert status == 200, answer
        print(f"| `serve api`, median | {1000 * statistics.median(seconds):.1f} | {service.resident_mib():,.0f} |")


def print_agreement(indexed: list[dict[str, Any]], exact: list[dict[str, Any]]) -> None:
    first = five = likeliest = 0
    errors = []
    for found, expected in zip(indexed, exact, strict=True):
        names, expected_names = ([match["player"] for match in line["matches"]] for line in (found, expected))
        first += names[0] == expected_names[0]
        five += names == expected_names
        likeliest += found["likeliest"] == expected["likeliest"]
        errors.append(max(abs(found[key] - expected[key]) for key in ("nobody_probability", "likeliest_probability")))
    print(f"Of {len(exact):,} queries, as in exact search: the first match in {first:,}, all five in {five:,},")
    print(f"and the likeliest in {likeliest:,}. Its probability and nobody's are off by {statistics.mean(errors):.5f}")
    print(f"on average, and by {max(errors):.5f} at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a style run that has finished")
    parser.add_argument("--enrolled", nargs="+", type=Path, required=True, help="sources")
    parser.add_argument("--asked", nargs="+", type=Path, required=True, help="later sources; each is asked on its own")
    parser.add_argument("--crowd", nargs="+", type=Path, required=True, help=".pgn.zst files with none of the asked")
    parser.add_argument("--players", type=int, default=105_110)
    parser.add_argument("--keep", type=Path, help="a new folder for the gallery, in place of a temporary one")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    args = parser.parse_args()
    chessprint = args.binary or build("--bin", "chessprint")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gallery = args.keep or folder / "gallery"
        real = lines(chessprint, "enroll", *args.enrolled, "--model", args.model, "--out", gallery)[0][
            "players_enrolled"
        ]
        # By another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_games, folder, args.crowd, args.players - real, 0).result()
        print(f"| {args.players:,} players, {real:,} of them real | ms | MiB |\n|---|---|---|")
        print_row(
            "`enroll --merge` of the rest",
            [chessprint, "enroll", folder / "games.pgn.zst", "--merge", "--out", gallery],
        )

        vectors = list(gallery.glob("players-*"))
        print_row(
            f"`cat` of the vectors, {sum(file.stat().st_size for file in vectors) / 1e6:,.0f} MB", ["cat", *vectors], 5
        )
        identify: list[str | Path] = [chessprint, "identify", "--gallery", gallery]
        print_row("`identify`, exact", [*identify, folder / "query.pgn", EXACT], 5)
        print_row("`identify`", [*identify, folder / "query.pgn"], 5)
        print_served(chessprint, gallery, (folder / "query.pgn").read_bytes())

        indexed = [line for source in args.asked for line in lines(*identify, source)]
        print_agreement(indexed, [line for source in args.asked for line in lines(*identify, source, EXACT)])


if __name__ == "__main__":
    main()
