"""ONNX files, by PyTorch's exporter."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from .embedder import StyleEmbedder
from .moves import MoveNetwork


def export_onnx(
    module: StyleEmbedder | MoveNetwork, sample: Mapping[str, Any], output: str, path: str | os.PathLike[str]
) -> None:
    """Writes one file whose inputs are `module.inputs`, each of any length. `sample` is what `encode` gives."""
    inputs = {name: torch.as_tensor(sample[name]) for name in module.inputs}
    torch.onnx.export(
        module,
        f=os.fspath(path),
        kwargs=inputs,
        input_names=list(inputs),
        output_names=[output],
        dynamic_shapes={name: {0: torch.export.Dim.DYNAMIC} for name in inputs},
        dynamo=True,
        external_data=False,
        verbose=False,
    )
