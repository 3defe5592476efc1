#!/usr/bin/env python3
"""Time the thesis's census of Parquet beside DuckDB and polars, and a selection from a dataset beside its dumps'.

The games are those of ingest.py, written by pyarrow as Lichess's Parquet copy is. Needs zstd and pzstd.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from importlib import import_module
from pathlib import Path

from cargo import build
from cost import measure
from ingest import GAMES, dumps

ROWS_PER_GROUP = 100_000
REPEATS = 3
TEXT_COLUMNS = (
    "Event",
    "Site",
    "White",
    "Black",
    "Result",
    "WhiteTitle",
    "BlackTitle",
    "ECO",
    "Opening",
    "Termination",
)
NUMBER_COLUMNS = ("WhiteElo", "BlackElo", "WhiteRatingDiff", "BlackRatingDiff")
CENSUS = """
with games as (
  select *, try_cast(split_part(TimeControl, '+', 1) as int) + 40 * try_cast(split_part(TimeControl, '+', 2) as int)
    between 180 and 479 as blitz
  from read_parquet(?) where Event not like 'Casual %' and year(UTCDate) between 2018 and 2022
), seats as (
  select lower(White) as player, WhiteElo as elo, WhiteTitle as title, 1 as white, Result = '0-1' as lost,
    blitz, UTCDate from games
  union all
  select lower(Black), BlackElo, BlackTitle, 0, Result = '1-0', blitz, UTCDate from games
)
select player from seats group by player
having count(*) filter (blitz) > 1000 and count(*) filter (title = 'BOT') = 0
  and avg(elo) filter (blitz) between 1000 and 2000 and stddev_pop(elo) filter (blitz) < 75
  and avg(white) filter (blitz) between 0.45 and 0.55 and avg(lost::int) filter (blitz) between 0.4 and 0.6
  and min(UTCDate) < '2022-01-01' and max(UTCDate) > '2022-12-01'
"""


def write_parquet(dump: Path) -> Path:
    arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    sections = subprocess.run(["zstd", "-dc", dump], check=True, capture_output=True, text=True).stdout.split("\n\n")
    games = [dict(re.findall(r'\[(\w+) "(.*)"\]', tags)) for tags in sections[:-1:2]]
    columns = {name: arrow.array([game.get(name) for game in games], arrow.string()) for name in TEXT_COLUMNS}
    for name in NUMBER_COLUMNS:
        columns[name] = arrow.array([int(game[name]) for game in games], arrow.int16())
    columns["UTCDate"] = arrow.array([date(*map(int, game["UTCDate"].split("."))) for game in games])
    times = ([int(part) for part in game["UTCTime"].split(":")] for game in games)
    milliseconds = [1000 * (3600 * hour + 60 * minute + second) for hour, minute, second in times]
    columns["UTCTime"] = arrow.array(milliseconds, arrow.time32("ms"))
    columns["TimeControl"] = arrow.array([game["TimeControl"] for game in games])
    columns["movetext"] = arrow.array(sections[1::2], arrow.large_string())
    path = dump.with_suffix(".parquet")
    parquet.write_table(arrow.table(columns), path, row_group_size=ROWS_PER_GROUP)
    return path


def duckdb_census(files: list[Path]) -> int:
    return len(import_module("duckdb").connect().execute(CENSUS, [[str(file) for file in files]]).fetchall())


def polars_census(files: list[Path]) -> int:
    polars = import_module("polars")
    column = polars.col
    control = column("TimeControl").str.split_exact("+", 1).struct
    base, increment = (control[index].cast(polars.Int32, strict=False) for index in range(2))
    games = polars.scan_parquet(files).with_columns(blitz=(base + 40 * increment).is_between(180, 479))
    games = games.filter(
        ~column("Event").str.starts_with("Casual "), column("UTCDate").dt.year().is_between(2018, 2022)
    )
    seats = polars.concat(
        games.select(
            "blitz",
            "UTCDate",
            player=column(side).str.to_lowercase(),
            elo=f"{side}Elo",
            bot=column(f"{side}Title") == "BOT",
            white=polars.lit(side == "White"),
            lost=column("Result") == loss,
        )
        for side, loss in (("White", "0-1"), ("Black", "1-0"))
    )
    elo, white, lost = (polars.when("blitz").then(column(name)) for name in ("elo", "white", "lost"))
    players = seats.group_by("player").agg(
        enough=column("blitz").sum() > 1000,
        human=~column("bot").any(),
        rating=elo.mean().is_between(1000, 2000),
        steady=elo.std(ddof=0) < 75,
        white=white.mean().is_between(0.45, 0.55),
        lost=lost.mean().is_between(0.4, 0.6),
        early=column("UTCDate").min() < date(2022, 1, 1),
        late=column("UTCDate").max() > date(2022, 12, 1),
    )
    return len(players.filter(polars.all_horizontal(polars.exclude("player"))).collect())


def time_peer(census: Callable[[list[Path]], int], files: list[Path]) -> tuple[float, int]:
    """The least CPU seconds of the query alone, without starting Python or the library, and the players selected."""
    players = census(files)
    seconds = []
    for _ in range(REPEATS):
        began = time.process_time()
        census(files)
        seconds.append(time.process_time() - began)
    return min(seconds), players


def manifest(ingest: list[str | Path], out: Path) -> dict[str, object]:
    measure([*ingest, "--out", out], None, 1)
    return dict(json.loads((out / "manifest.json").read_text()))


def compare_censuses(thesis: list[str | Path], tables: list[Path], out: Path) -> None:
    ours = []
    for repeat in range(REPEATS):
        stages = [[*thesis, *tables, "--out", out / str(repeat), "--stage", stage] for stage in ("census", "select")]
        ours.append(sum(measure(stage, None, 1).cpu_seconds for stage in stages))
    funnel = json.loads(subprocess.run([*stages[1], "--json"], check=True, capture_output=True).stdout)["funnel"]
    print("| Census and selection | CPU s | Players selected |\n|---|---|---|")
    print(f"| chessprint | {min(ours):.2f} | {funnel['seen'] - sum(funnel['removed'].values())} |")
    for name, census in (("DuckDB", duckdb_census), ("polars", polars_census)):
        with ProcessPoolExecutor(1) as pool:
            seconds, players = pool.submit(time_peer, census, tables).result()
        print(f"| {name} | {seconds:.2f} | {players} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help=".pgn.zst files to take moves from")
    parser.add_argument("--games", type=int, default=3 * GAMES)
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    args = parser.parse_args()
    chessprint = args.binary or build("--bin", "chessprint")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pgn = dumps(folder, args.games, args.sources)
        with ProcessPoolExecutor(1) as pool:
            tables = list(pool.map(write_parquet, pgn))
        thesis: list[str | Path] = [chessprint, "ingest", "--select", "thesis"]
        compare_censuses(thesis, tables, folder / "census")

        manifest([chessprint, "ingest", "--select", "all", *pgn], folder / "all")
        print("\n| `ingest --select thesis` of | CPU s | Wall s |\n|---|---|---|")
        fingerprints = set()
        for title, sources in (("dumps", pgn), ("Parquet", tables), ("a dataset", [folder / "all"])):
            cost = measure([*thesis, *sources, "--out", folder / "out"], folder / "out", REPEATS)
            print(f"| {title} | {cost.cpu_seconds:.2f} | {cost.wall_seconds:.2f} |")
            fingerprints.add(manifest([*thesis, *sources], folder / title)["fingerprint"])
        if len(fingerprints) > 1:
            sys.exit("the three datasets differ")


if __name__ == "__main__":
    main()
