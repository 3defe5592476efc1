import io
import pickle
import shutil

import chess
import chessprint
import numpy
import onnxruntime
import pytest
import torch
from chessprint import Error, Gallery, MoveModel, OutcomeModel, StyleModel, UsageError, policy
from conftest import ROOT, SMALL_BATCH, command, vectors_of

LC0_NETWORK = ROOT / "tests/recorded/lc0.pb"


def test_a_dataset_is_three_tables(data):
    assert [{"player": row["name"], "games": row["games"]} for row in data.players.to_pylist()] == command(
        "players", data.local_folder
    )
    assert len(data.seats) == sum(data.players["games"].to_pylist())
    assert len(data.games) == 7500


def test_a_damaged_table_is_refused(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    with open(copy / "games-00000.arrow", "r+b") as file:
        file.seek(50_000)
        file.write(b"damage")
    with pytest.raises(Error, match="games-00000.arrow is damaged"):
        len(chessprint.Dataset(copy).games)


def test_a_gallery_answers_as_the_commands_do(gallery, style_run, some_games, months):
    opened = Gallery(gallery)
    name = opened.vectors()["player"][0].as_py()
    assert len(opened) == len(opened.vectors()) == 200
    assert opened.identify(some_games, top=2, prior=0.1) == command(
        "identify", some_games, "--gallery", gallery, "--top=2", "--prior=0.1"
    )
    assert [opened.similar(player=name)] == command("similar", "--gallery", gallery, "--player", name)
    expected = command("verify", *months[:2], "--model", style_run, "--player", name, "--other", name)
    assert [opened.verify(*months[:2], player=name, other=name)] == expected
    assert [StyleModel(style_run).verify(*months[:2], player=name, other=name)] == expected


def test_games_may_be_given_in_memory(gallery, some_games):
    opened = Gallery(gallery)
    expected = opened.identify(some_games)
    assert opened.identify(some_games.read_bytes()) == expected
    assert opened.identify(io.StringIO(some_games.read_text())) == expected
    assert opened.identify(bytearray(some_games.read_bytes())) == expected
    assert opened.identify([some_games]) == expected
    with pytest.raises(UsageError, match="give games themselves as bytes"):
        opened.identify(some_games.read_text())
    with pytest.raises(Error, match="missing.pgn"):
        opened.identify("missing.pgn")


def test_moves_are_predicted_as_the_command_does(moves_run, gallery, some_games):
    model = MoveModel(moves_run, gallery=gallery)
    flags = ("--model", moves_run, "--gallery", gallery)
    assert model.predict(some_games) == command("predict", "moves", some_games, *flags)
    [line] = model.predict(moves="1. e4 e5", rating=1500)
    assert [line] == command("predict", "moves", "--moves", "e2e4 e5", "--rating", 1500, *flags)
    assert line["ply"] == 2
    with pytest.raises(UsageError, match='"Ke3", is not legal'):
        model.predict(moves="e4 e5 Ke3")
    with pytest.raises(UsageError, match="give either"):
        model.predict()


def test_outcomes_are_forecast_as_the_command_does(data, some_games, tmp_path):
    chessprint.train("outcome", data, tmp_path, steps=3, settings=SMALL_BATCH)
    model = OutcomeModel(tmp_path)
    assert model.predict(some_games) == command("predict", "outcome", some_games, "--model", tmp_path)
    assert model.predict(some_games, every_ply=True) == command(
        "predict", "outcome", some_games, "--model", tmp_path, "--every-ply"
    )


def run_onnx(path, arrays):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {given.name: arrays[given.name] for given in session.get_inputs()})[0]


@pytest.mark.parametrize("run", ["style_run", "thesis_run"])
def test_onnxruntime_gives_our_vectors(run, request, some_games, tmp_path):
    model = StyleModel(request.getfixturevalue(run))
    model.export_onnx(tmp_path / "model.onnx")
    for games in (some_games, b"1. d4 d5 *"):
        found = run_onnx(tmp_path / "model.onnx", model.encode(games))
        numpy.testing.assert_allclose(found, vectors_of(model.embed(games)), atol=2e-4)


def assert_onnx_predicts_alike(model, games, path):
    model.export_onnx(path)
    for question in ({"games": games}, {"fen": "r3k3/1P6/8/8/8/8/8/4K2R w Kq - 0 1"}):
        lines = model.predict(**question, top=300)
        logits = run_onnx(path, model.encode(**question))
        assert len(lines) == len(logits)
        for line, row in zip(lines, logits, strict=True):
            chances = numpy.exp(row - row.max()) / numpy.exp(row - row.max()).sum()
            expected = [move["p"] for move in line["moves"]]
            numpy.testing.assert_allclose(numpy.sort(chances)[::-1][: len(expected)], expected, atol=1e-4)
            origin = policy.MOVES[row.argmax()].origin ^ (56 if line["ply"] % 2 else 0)
            is_clear = len(expected) == 1 or expected[0] - expected[1] > 1e-3
            assert not is_clear or chess.square_name(origin) == line["moves"][0]["uci"][:2]


def test_onnxruntime_gives_our_moves(moves_run, gallery, some_games, tmp_path):
    model = MoveModel(moves_run, gallery=gallery, settings={"repertoire.enabled": False})
    assert model.encode(some_games)["vectors"].any()
    assert_onnx_predicts_alike(model, some_games, tmp_path / "model.onnx")


def test_onnxruntime_gives_the_moves_of_the_thesis(data, some_games, tmp_path):
    settings = SMALL_BATCH | {"model.moves.width": 32, "model.moves.blocks": 1, "schedule.warmup": 0}
    chessprint.train("moves", data, tmp_path / "run", preset="thesis-small", steps=10, settings=settings)
    assert_onnx_predicts_alike(MoveModel(tmp_path / "run"), some_games, tmp_path / "model.onnx")


def test_onnxruntime_gives_the_moves_of_lc0(data, some_games, tmp_path):
    assert_onnx_predicts_alike(MoveModel(LC0_NETWORK), some_games, tmp_path / "base.onnx")
    # An exported network sees only the board that it is given, and does not search.
    alone = {"model.moves.flipped_share": 0, "model.moves.lookahead": False}
    settings = SMALL_BATCH | alone | {"model.moves.adapter_rank": 8, "schedule.warmup": 0}
    chessprint.train("moves", data, tmp_path / "run", base=LC0_NETWORK, steps=10, settings=settings)
    assert_onnx_predicts_alike(MoveModel(tmp_path / "run"), some_games, tmp_path / "tuned.onnx")


def test_a_pickled_model_opens_the_same_files(moves_run, gallery):
    model = MoveModel(moves_run, gallery=gallery)
    player = Gallery(gallery).vectors()["player"][0].as_py()
    copy = pickle.loads(pickle.dumps(model))
    line = [chess.Move.from_uci("e2e4"), "e5"]
    assert copy.predict(moves=line, as_player=player) == model.predict(moves="e4 e5", as_player=player)


def test_a_network_names_the_fields_that_it_lacks(moves_run):
    model = MoveModel(moves_run)
    arrays = {name: torch.as_tensor(array) for name, array in model.encode(moves="e4").items()}
    del arrays["move_features"]
    with pytest.raises(ValueError, match="also reads move_features"):
        model.to_torch()(**arrays)


def test_games_without_moves_have_zero_vectors(style_run):
    embedder = StyleModel(style_run).to_torch()
    none = torch.zeros(0, dtype=torch.int64)
    two = torch.zeros(2, dtype=torch.int64)
    vectors = embedder(features=none.reshape(0, 21), move_numbers=none, lengths=two, clocks=two)
    assert len(vectors) == 2
    assert not vectors.any()
