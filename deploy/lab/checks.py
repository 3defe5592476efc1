"""Questions that deploy/test puts to the servers beside a live run. Each fails unless the answer is right."""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen


def get(port: int, path: str, **query: str) -> Any:  # noqa: ANN401
    with urlopen(f"http://127.0.0.1:{port}{path}?{urlencode(query)}", timeout=30) as answer:
        return json.load(answer)


def dashboard(path: str) -> None:
    def values(query: str) -> list[float]:
        filled = query.replace("$run", ".*").replace("$__rate_interval", "1m")
        return [float(row["value"][1]) for row in get(9090, "/api/v1/query", query=filled)["data"]["result"]]

    assert values("sum(up)") == [6], "not every service is scraped"
    for panel in json.loads(Path(path).read_text())["panels"]:
        for target in panel["targets"]:
            found = values(target["expr"])
            assert found and all(map(math.isfinite, found)), f"{target['expr']} gives {found}"


def trace() -> None:
    traces: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for span in get(6006, "/v1/projects/default/spans", limit="1000")["data"]:
        traces[span["context"]["trace_id"]].append(span)

    def is_whole(spans: list[dict[str, Any]]) -> bool:
        names, ids = [span["name"] for span in spans], {span["context"]["span_id"] for span in spans}
        of_workers = all(names.count(name) == 2 for name in ("fetch", "forward", "exchange", "backward", "reduce"))
        roots = [span["name"] for span in spans if span["parent_id"] not in ids]
        return of_workers and {"plan", "encode", "checkpoint", "save"} <= set(names) and roots == ["step"]

    assert any(map(is_whole, traces.values())), [sorted(span["name"] for span in spans) for spans in traces.values()]


def scalars(log: str) -> None:
    tags = get(6007, "/data/plugin/scalars/tags")["tensorboard"]
    assert {"train/loss", "train/gradient_norm", "validation/loss"} <= set(tags), tags
    losses = [json.loads(line)["loss"] for line in Path(log).read_text().split("\n")[:-1]]
    points = get(6007, "/data/plugin/scalars/scalars", run="tensorboard", tag="train/loss")
    assert points and all(math.isclose(loss, losses[step - 1], rel_tol=1e-6) for _, step, loss in points)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
