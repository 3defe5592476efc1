import json
import random

import chessprint
import numpy
import pyarrow
import pytest
from chessprint import Error, StyleModel, evaluate_vectors
from conftest import command, vectors_of
from pyarrow import compute, feather


@pytest.fixture(scope="module")
def table(data, style_run):
    return StyleModel(style_run).embed(data)


def changed(table, name, column):
    return table.set_column(table.schema.get_field_index(name), name, pyarrow.array(column))


def test_each_seat_gets_a_row(style_run, some_games, tmp_path):
    found = StyleModel(style_run).embed(some_games.read_bytes() * 2)
    assert found["black"].to_pylist() == [False, True] * 8
    assert found["player"].to_pylist()[-4:] == ["alder", None, "alder", None]
    lengths = numpy.linalg.norm(vectors_of(found), axis=1)
    assert lengths == pytest.approx([1] * 13 + [0] + [1] * 2, abs=1e-5)
    out = tmp_path / "seats.arrow"
    assert command("embed", some_games, "--model", style_run, "--out", out) == [{"file": str(out), "seats": 16}]
    assert feather.read_table(out) == found


def test_a_game_has_the_key_that_its_dataset_gives_it(table, data, months, style_run):
    assert len(table) == len(data.seats)
    assert table["game"].unique().to_pylist() == data.games["key"].to_pylist()
    assert StyleModel(style_run).embed(months)["game"] == table["game"]


def rows_of(scores):
    with open(scores["report_json"]) as file:
        report = json.load(file)
    return report["everyone"] + report["query_games"]


def test_our_own_vectors_score_as_their_model_does(data, tmp_path):
    # With no whitening, and so no repertoire, a player's vector is exactly the mean of their games'.
    run = tmp_path / "plain"
    chessprint.train("style", data, run, preset="demo", steps=40, settings={"whitening.players": 0})
    ours = rows_of(chessprint.evaluate(run, settings={"evaluate.conditions": []}))
    theirs = rows_of(evaluate_vectors(StyleModel(run).embed(data), data, tmp_path / "scored"))
    assert 0.05 < ours[-1]["p_at_1"] < 1
    for model, vectors in zip(ours, theirs, strict=True):
        for key in ("group", "query_games", "queries", "baseline_p_at_1"):
            assert vectors[key] == model[key]
        assert vectors["p_at_1"] == pytest.approx(model["p_at_1"], abs=0.005)
    assert "The vectors in table.arrow" in (tmp_path / "scored" / "report.html").read_text()


def test_random_vectors_score_chance(data, tmp_path):
    noise = numpy.random.default_rng(0).normal(size=(len(data.seats), 32))
    rows = rows_of(evaluate_vectors(data.vector_table(range(len(noise)), noise), data, tmp_path))
    row = next(row for row in rows if row["group"] == "all" and row["query_games"] == 1)
    low, high = row["p_at_1_interval"]
    assert low <= 1 / row["candidates"] <= high < 0.02


def test_a_file_may_be_as_pyarrow_or_pytorch_leave_it(table, data, tmp_path):
    expected = evaluate_vectors(table, data, tmp_path / "report", quick=True)
    columns = {
        "vector": pyarrow.array((1e20 * vectors_of(table).astype("float64")).tolist()),
        "black": table["black"],
        "game": table["game"].to_numpy().view("int64"),
        "player": compute.utf8_upper(table["player"]).combine_chunks().dictionary_encode(),
        "note": pyarrow.nulls(len(table)),
    }
    order = numpy.random.default_rng(0).permutation(len(table))
    feather.write_feather(pyarrow.table(columns).take(order), tmp_path / "saved.feather", chunksize=1000)
    assert evaluate_vectors(tmp_path / "saved.feather", data, tmp_path / "report", quick=True) == expected


def with_vector(table, row, vector):
    vectors = table["vector"].to_pylist()
    vectors[row] = vector
    return changed(table, "vector", vectors)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.rename_columns(["key", "player", "black", "vector"]), "no column `game`.* has .*key"),
        (lambda table: changed(table, "black", [0] * len(table)), "`black` is Int64, and must be bool"),
        (lambda table: changed(table, "game", [0.5] * len(table)), "`game` is Float64, and must be uint64"),
        (lambda table: changed(table, "vector", [0.5] * len(table)), "must be lists of floats"),
        (lambda table: changed(table, "player", [1] * len(table)), "must be names"),
        (lambda table: with_vector(table, 7, [float("nan")] * table["vector"].type.list_size), "row 7: .*NaN"),
        (lambda table: with_vector(table, 7, [1.0]), "row 7: its vector has 1 values"),
        (lambda table: with_vector(table, 7, None), "row 7: its `vector` is null"),
        (lambda table: changed(table, "game", range(len(table))), "row 0: .* has no game with the key 0"),
        (lambda table: changed(table, "black", ~table["black"].to_numpy()), "row 0: it names"),
        (lambda table: pyarrow.concat_tables([table, table[:1]]), "has a vector already"),
        (lambda table: table[3:], "no vector for 3 seats"),
        (lambda table: table[:0], "no vector for 15,000 seats"),
    ],
)
def test_a_wrong_table_is_refused_and_leaves_nothing(table, data, tmp_path, spoil, message):
    with pytest.raises(Error, match=message):
        evaluate_vectors(spoil(table), data, tmp_path / "report")
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_a_damaged_file_is_refused(table, data, tmp_path, compression):
    path = tmp_path / "vectors.arrow"
    feather.write_feather(table[:2], path, compression=compression)
    whole = path.read_bytes()
    rng = random.Random(0)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        path.write_bytes(damaged)
        with pytest.raises(Error, match="vectors.arrow"):
            evaluate_vectors(path, data, tmp_path / "report")
