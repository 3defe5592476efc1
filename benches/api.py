#!/usr/bin/env python3
"""Load `serve api` with wrk on loopback: at its capacity, at twice that, and while its gallery changes.

GALLERY is changed: someone is forgotten in it every few seconds, so give a copy. wrk must be installed, and shares the
machine with the service.
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cargo import build
from query_service import Service, serve
from search import lines

# wrk's own report rounds its figures.
WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(os.getenv("BODY"), "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('[%f, %f, %f, %d]\\n', summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""
ROUNDING = 1e-4


@dataclass
class Load:
    rate: float
    median_ms: float
    p99_ms: float
    failures: int


def wrk(service: Service, route: str, body: Path, connections: int, seconds: int) -> Load:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(WRK_SCRIPT)
        script.flush()
        flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", "-s", script.name]
        request = ["-H", f"Authorization: Bearer {service.token}", f"http://{service.address}/v1/{route}"]
        report = subprocess.run(["env", f"BODY={body}", "wrk", *flags, *request], check=True, capture_output=True)
    return Load(*json.loads(report.stdout.splitlines()[-1]))


def is_close(found: Any, expected: Any) -> bool:  # noqa: ANN401
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(is_close(found[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(is_close, found, expected))
    return bool(abs(found - expected) < ROUNDING if isinstance(expected, float) else found == expected)


async def overload(service: Service, route: str, body: bytes, rate: float, seconds: int) -> None:
    """Sends requests at a fixed rate, whatever the answers. wrk cannot, since it waits for each."""
    expected = json.loads(service.ask(service.connect(), route, body)[1])
    head = f"POST /v1/{route} HTTP/1.0\r\nAuthorization: Bearer {service.token}\r\nContent-Length: {len(body)}\r\n\r\n"
    answers: Counter[tuple[int, bytes]] = Counter()

    async def ask() -> None:
        host, port = service.address.split(":")
        reader, writer = await asyncio.open_connection(host, int(port))
        writer.write(head.encode() + body)
        response = await reader.read()
        writer.close()
        answers[int(response.split(maxsplit=2)[1]), response.partition(b"\r\n\r\n")[2]] += 1

    memory = []
    began = time.monotonic()
    async with asyncio.TaskGroup() as requests:
        for number in range(int(rate * seconds)):
            await asyncio.sleep(began + number / rate - time.monotonic())
            requests.create_task(ask())
            memory.append(service.resident_mib())
    statuses = Counter(status for status, _ in answers.elements())
    wrong = sum(
        count for (status, text), count in answers.items() if status == 200 and not is_close(json.loads(text), expected)
    )
    third = len(memory) // 3
    peaks = ", ".join(f"{max(memory[part * third : (part + 1) * third]):.0f}" for part in range(3))
    print(f"{route} at {rate:.0f}/s: statuses {dict(statuses)}, {wrong} wrong; peak MiB in each third: {peaks}")


def change_gallery(chessprint: str | Path, gallery: Path, seconds: int) -> int:
    """Returns how often it was changed."""
    players = lines(chessprint, "players", gallery)
    end = time.monotonic() + seconds
    changes = 0
    while time.monotonic() < end:
        lines(chessprint, "forget", players[changes]["player"], "--gallery", gallery)
        changes += 1
        time.sleep(1)
    return changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("moves", type=Path, help="the file of a move model, or an lc0 network")
    parser.add_argument("--query", type=Path, required=True, help="one player's games, for identification")
    parser.add_argument("--game", type=Path, required=True, help="one game, for moves")
    parser.add_argument("--seconds", type=int, default=15, help="of each measurement")
    parser.add_argument("--binary", help="a chessprint to run in place of building one")
    args = parser.parse_args()
    chessprint = args.binary or build("--bin", "chessprint")
    for line in lines(chessprint, "bench", "--model", args.moves, "--repeats=10", "--set=batch.examples=1536"):
        print(f"`bench`, {line['part']}: {1 / line['seconds']:,.0f} positions a second")

    with serve(chessprint, "--gallery", args.gallery, "--moves", args.moves) as service:
        print("| Route | Connections | Requests/s | Lines/s | p50 ms | p99 ms | Failed |\n" + "|---" * 7 + "|")
        capacity = {}
        routes = {
            "identify": args.query,
            "predict/moves": args.game,
            "predict/moves?moves=e4+e5+Nf3": Path("/dev/null"),
        }
        for route, body in routes.items():
            line_count = len(json.loads(service.ask(service.connect(), route, body.read_bytes())[1]))
            for connections in (1, 32):
                load = wrk(service, route, body, connections, args.seconds)
                capacity[route] = load.rate
                rates = f"{load.rate:,.0f} | {load.rate * line_count:,.0f}"
                times = f"{load.median_ms:.1f} | {load.p99_ms:.1f}"
                print(f"| `{route}` | {connections} | {rates} | {times} | {load.failures} |")

        for route in ("identify", "predict/moves"):
            asyncio.run(overload(service, route, routes[route].read_bytes(), 2 * capacity[route], 2 * args.seconds))

        with ThreadPoolExecutor(1) as pool:
            changes = pool.submit(change_gallery, chessprint, args.gallery, args.seconds)
            load = wrk(service, "identify", args.query, 32, args.seconds + 3)
        print(f"While the gallery changed {changes.result()} times: {load}")


if __name__ == "__main__":
    main()
