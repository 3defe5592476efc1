import chessprint
import numpy
import pytest
import torch
from chessprint import Error, StyleModel
from conftest import QUICK_FITTING
from safetensors.torch import load_file, save_file

import twins

UNCHANGED = QUICK_FITTING | {"optimiser.learning_rate": 0}


def train_from(weights, data, out, **settings):
    return chessprint.train("style", data, out, preset="demo", steps=1, init=weights, settings=UNCHANGED | settings)


@pytest.fixture
def weights(style_run):
    return StyleModel(style_run).to_torch().network.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_weights_that_were_edited_come_back(weights, data, tmp_path, dtype):
    edited = {name: (2 * tensor).to(dtype) for name, tensor in weights.items()}
    save_file({f"module._orig_mod.{name}": tensor for name, tensor in edited.items()}, tmp_path / "edited.safetensors")
    first = train_from(tmp_path / "edited.safetensors", data, tmp_path / "run")
    stored = load_file(tmp_path / "run/model.safetensors")
    for name, tensor in edited.items():
        numpy.testing.assert_array_equal(stored[name], tensor.float())
    assert train_from(tmp_path / "edited.safetensors", data, tmp_path / "run") == first


def test_a_model_file_is_weights_too(style_run, data, tmp_path):
    save_file(load_file(style_run / "model.safetensors"), tmp_path / "resaved.safetensors")
    own = train_from(style_run / "model.safetensors", data, tmp_path / "own")
    assert train_from(tmp_path / "resaved.safetensors", data, tmp_path / "resaved")["loss"] == own["loss"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda weights: weights.pop("norm.bias"), "does not fit the network of the preset demo: .* lack norm.bias"),
        (lambda weights: weights.update({"norm.bias": torch.zeros(3)}), r"norm.bias has the shape \[3\]"),
        (lambda weights: weights.update({"extra.weight": torch.zeros(3)}), "the network has no extra.weight"),
        (lambda weights: weights["norm.bias"].fill_(float("nan")), "norm.bias .* not finite"),
        (lambda weights: weights.update({"norm.bias": weights["norm.bias"].long()}), "must be floats"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights, data, tmp_path, spoil, message):
    spoil(weights)
    save_file(weights, tmp_path / "weights.safetensors")
    with pytest.raises(Error, match=message):
        train_from(tmp_path / "weights.safetensors", data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_pickle_is_refused_with_the_remedy(weights, data, tmp_path):
    torch.save(weights, tmp_path / "weights.pt")
    with pytest.raises(Error, match="safetensors.torch.save_file"):
        train_from(tmp_path / "weights.pt", data, tmp_path / "run")


def test_the_old_import_works(style_run):
    assert isinstance(twins.Run(style_run).network, chessprint.torch.Compact)
