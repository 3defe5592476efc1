import contextlib
import json
import pickle
import re
import subprocess
from itertools import islice

import chess
import chessprint
import numpy
import pytest
import torch
from chessprint import Batches, UsageError, policy
from conftest import COMMAND, SMALL_BATCH, TINY_THESIS
from safetensors.torch import save_file
from torch.utils.data import DataLoader

TOKEN = "a-token-for-the-tests"
ALL_FIELDS = {
    "style": [
        "planes",
        "features",
        "legal",
        "moves",
        "move_numbers",
        "lengths",
        "clocks",
        "games",
        "seats",
        "players",
        "targets",
    ],
    "moves": ["planes", "features", "move_features", "legal", "ratings", "games", "players", "outcomes", "targets"],
    "outcome": ["planes", "features", "legal", "moves", "lengths", "ratings", "games", "players", "targets"],
}


def batches(source, task="style", **options):
    options = {"fields": ALL_FIELDS[task], "steps": 3, "settings": SMALL_BATCH} | options
    return Batches(source, task, **options)


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for batch, wanted in zip(found, expected, strict=True):
        assert batch.keys() == wanted.keys()
        for name in batch:
            numpy.testing.assert_array_equal(numpy.asarray(batch[name]), wanted[name], name)


@contextlib.contextmanager
def service(data, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    words = ["serve", "ingest", "--standalone", "--data", data, "--token-file", tmp_path / "token"]
    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"listens on (\S+)", process.stderr.readline())[1]
        finally:
            process.kill()


@pytest.mark.parametrize("task", ALL_FIELDS)
@pytest.mark.parametrize("world_size", [2, 3, 12])
def test_the_ranks_share_each_batch(data, task, world_size):
    ranks = [list(batches(data, task, rank=rank, world_size=world_size, start=2)) for rank in range(world_size)]
    joined = [
        {name: numpy.concatenate([part[name] for part in parts]) for name in ALL_FIELDS[task]}
        | {"step": parts[0]["step"]}
        for parts in zip(*ranks, strict=True)
    ]
    assert_same(joined, list(batches(data, task))[1:])


def test_the_rank_is_that_of_torchrun(data, monkeypatch):
    expected = list(batches(data, rank=1, world_size=2))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert_same(list(batches(data)), expected)
    assert_same(list(batches(data, world_size=2)), expected)
    assert_same(list(batches(data, rank=1)), expected)
    assert len(next(iter(batches(data, world_size=1)))["games"]) == 32


def test_settings_are_those_of_the_opening(data):
    settings = {"batch": {"players": numpy.int64(8), "games": torch.tensor(4)}}
    opened = batches(data, settings=settings)
    settings["batch"]["players"] = 2
    assert_same(list(pickle.loads(pickle.dumps(opened))), list(batches(data)))


def test_a_dataset_that_has_changed_is_refused(months, tmp_path):
    chessprint.ingest(months, tmp_path / "data")
    pickled = pickle.dumps(batches(tmp_path / "data"))
    chessprint.ingest(months[:2], tmp_path / "data")
    with pytest.raises(chessprint.Error, match="the dataset has changed"):
        list(pickle.loads(pickled))


def first_losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_style_batches_give_the_losses_that_train_logs(data, thesis_run, tmp_path):
    network = chessprint.StyleModel(thesis_run).to_torch().network.train()
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    settings = (
        SMALL_BATCH | TINY_THESIS | {"optimiser.learning_rate": 0, "whitening.players": 0, "calibration.players": 0}
    )
    common = {
        "preset": "thesis-small",
        "seed": 7,
        "steps": 4,
        "settings": settings | {"loss.reduction": "mean", "batch.shards": 4},
    }
    chessprint.train("style", data, tmp_path / "run", init=tmp_path / "weights.safetensors", **common)

    losses = []
    # Each shard has its own batch-norm statistics.
    for parts in zip(*(Batches(data, rank=rank, world_size=4, **common) for rank in range(4)), strict=True):
        tensors = [[torch.as_tensor(part[name]) for name in ("planes", "move_numbers", "lengths")] for part in parts]
        shards = [chessprint.torch.Shard(planes.permute(0, 2, 3, 1), *rest) for planes, *rest in tensors]
        losses.append(chessprint.torch.ge2e_loss(network(shards), 8, network.ge2e["scale"], "mean").item())
    assert losses == pytest.approx(first_losses(tmp_path / "run"), rel=1e-4)


def test_move_batches_give_the_losses_that_train_logs(data, tmp_path):
    settings = SMALL_BATCH | {
        "batch.shards": 1,
        "model.moves.rating_dropout": 0,
        "loss.outcome_weight": 0,
        "schedule.warmup": 0,
    }
    chessprint.train("moves", data, tmp_path / "first", steps=20, settings=settings)
    network = chessprint.MoveModel(tmp_path / "first").to_torch().train()
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    common = {"seed": 7, "steps": 4, "settings": settings | {"optimiser.learning_rate": 0}}
    chessprint.train("moves", data, tmp_path / "run", init=tmp_path / "weights.safetensors", **common)

    losses = []
    for batch in DataLoader(Batches(data, "moves", fields=[*network.inputs, "targets"], **common), batch_size=None):
        logits = network(**{name: batch[name] for name in network.inputs})
        losses.append(torch.nn.functional.cross_entropy(logits, batch["targets"]).item())
    assert losses == pytest.approx(first_losses(tmp_path / "run"), rel=1e-4)


def test_outcome_batches_are_the_games_as_python_chess_plays_them(data):
    batch = next(iter(batches(data, "outcome")))
    position = 0
    for index, game in enumerate(data.games.take(batch["games"]).to_pylist()):
        assert batch["targets"][index] == 2 - game["white_half_points"]
        assert batch["ratings"][index].tolist() == [game["white_elo"], game["black_elo"]]
        assert batch["lengths"][index] == len(game["moves"]) + 1
        board = chess.Board()
        for packed in [*game["moves"], None]:
            seen = board if board.turn == chess.WHITE else board.mirror()
            for plane, kind in enumerate(chess.PIECE_TYPES):
                assert numpy.flatnonzero(batch["planes"][position, plane]).tolist() == list(
                    seen.pieces(kind, chess.WHITE)
                )
            legal = {policy.MOVES[move].uci() for move in numpy.flatnonzero(batch["legal"][position])}
            assert legal == {seen.uci(move, chess960=True).removesuffix("n") for move in seen.legal_moves}
            if packed is None:
                assert batch["moves"][position] == -100
            else:
                move = board.find_move(packed % 64, packed // 64 % 64, packed // 4096 or None)
                flip = 0 if board.turn == chess.WHITE else 56
                oriented = chess.Move(move.from_square ^ flip, move.to_square ^ flip, move.promotion)
                assert policy.MOVES[batch["moves"][position]].uci() == seen.uci(oriented, chess960=True).removesuffix(
                    "n"
                )
                board.push(move)
            position += 1
    assert position == len(batch["planes"])


def test_only_the_fields_that_are_asked_for_are_made_and_none_is_copied(data):
    batch = next(iter(batches(data, fields=["planes"])))
    assert batch.keys() == {"planes", "step"}
    assert not batch["planes"].flags.owndata
    assert batch["planes"].flags.writeable


def test_held_out_players_are_only_in_validation(data):
    training = batches(data, steps=50, fields=["players"])
    assert len(training.held_out) == training.player_count // 5
    assert not {player for batch in training for player in batch["players"]} & set(training.held_out)
    validation = list(batches(data, split="validation"))
    assert len(validation) == 3
    assert {player for batch in validation for player in batch["players"]} <= set(training.held_out)


def test_a_pass_over_every_seat_gives_each_once(data):
    fields = ["seats", "games", "players"]
    ranks = [batches(data, split="all", steps=None, fields=fields, rank=rank, world_size=3) for rank in range(3)]
    parts = [part for step in zip(*ranks, strict=True) for part in step]
    seats, games, players = (numpy.concatenate([part[name] for part in parts]) for name in fields)
    assert seats.tolist() == list(range(len(data.seats)))
    assert games.tolist() == data.seats["game"].to_pylist()
    assert players.tolist() == data.seats["player"].to_pylist()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_keep_the_order(data, style_run, method):
    source = batches(data, start=2, steps=8)
    running = iter(source)
    expected = [next(running), *list(source)[1:]]
    loader = DataLoader(source, batch_size=None, num_workers=2, multiprocessing_context=method, timeout=120)
    assert len(loader) == 7
    assert_same(list(loader), expected)


def test_it_can_be_pickled(data):
    assert_same(list(pickle.loads(pickle.dumps(batches(data)))), list(batches(data)))


def test_a_service_gives_the_batches_of_its_dataset(data, tmp_path):
    with service(data, tmp_path) as (process, address):
        for task in ALL_FIELDS:
            assert_same(list(batches(address, task, token=TOKEN)), list(batches(data, task)))
        loader = DataLoader(batches(address, token=TOKEN), batch_size=None, num_workers=2, timeout=120)
        assert_same(list(loader), list(batches(data)))
        with pytest.raises(UsageError, match="token is missing or wrong"):
            batches(address)
        with pytest.raises(UsageError, match="address is host:port"):
            batches(f"http://{address}")
        process.terminate()
        assert process.wait() == 0


def test_a_service_that_dies_is_passed_over(data, tmp_path, caplog):
    settings = SMALL_BATCH | {"services.patience_seconds": 0.5}
    with service(data, tmp_path) as (first, address), service(data, tmp_path) as (second, other):
        stream = iter(batches([address, other], token=TOKEN, steps=40, settings=settings))
        found = list(islice(stream, 2))
        first.kill()
        found += islice(stream, 18)
        assert_same(found, list(batches(data, steps=20)))
        assert f"{address} does not answer" in caplog.text
        second.kill()
        with pytest.raises(chessprint.Error, match="does not answer"):
            list(stream)


def test_services_with_different_datasets_are_refused(data, months, tmp_path):
    chessprint.ingest(months, tmp_path / "other", settings={"select.bots": True, "select.min_games": 70})
    with service(data, tmp_path) as (_, address), service(tmp_path / "other", tmp_path) as (_, other):
        mixed = batches([address, other], token=TOKEN)
        with pytest.raises(chessprint.Error, match="refuses"):
            list(mixed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "opening"}, "unknown task"),
        ({"fields": ["plains"]}, "unknown field `plains`, expected one of `planes`"),
        ({"rank": 2, "world_size": 2}, "must be below world_size"),
        ({"world_size": 33, "players": 8, "games": 4}, "32 examples, which is too few for 33 ranks"),
        ({"examples": 8}, "`examples` does nothing"),
        ({"task": "moves", "games": 8}, "`games` does nothing"),
        ({"split": "all", "steps": 2}, "`steps` does nothing"),
        ({"start": 0}, "start is 0"),
        ({"players": 0}, "batch.players"),
        ({"split": "test"}, "unknown split"),
        ({"task": "moves", "split": "all"}, "only for style"),
        ({"settings": {"batch.widow": 8}}, "did you mean batch.window"),
        ({"split": "validation", "settings": {"train.holdout": 0}}, "too few games are kept out"),
    ],
)
def test_a_wrong_argument_is_named_at_once(data, options, message):
    with pytest.raises(UsageError, match=message):
        Batches(data, **options)
