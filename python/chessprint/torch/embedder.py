"""From a batch's arrays to the vectors that `embed` gives, in operations that ONNX has."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .style import Compact, Settings, Shard, Thesis, load, pad_with_mask

CLOCK_DETAILS = 3


class StyleEmbedder(nn.Module):
    """A style `network`, and the whitening that was fitted to it after training. It reads the fields in `inputs`."""

    def __init__(self, model: Settings, arrays: Mapping[str, Any]) -> None:
        super().__init__()
        if model["network"] == "custom":
            raise ValueError(f"the custom network {model['custom']!r} has no twin in PyTorch")
        tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
        self.network = load(model, tensors)
        self.inputs = (
            "planes" if isinstance(self.network, Thesis) else "features",
            "move_numbers",
            "lengths",
            "clocks",
        )

        width = model["embedding"]
        mean = tensors.get("whitening.mean", torch.zeros(CLOCK_DETAILS, width))
        matrix = tensors.get("whitening.matrix", torch.eye(width).repeat(CLOCK_DETAILS, 1, 1))
        self.register_buffer("mean", mean[:CLOCK_DETAILS].clone(), persistent=False)
        self.register_buffer("matrix", matrix[:CLOCK_DETAILS].clone(), persistent=False)

    def forward(
        self,
        *,
        move_numbers: Tensor,
        lengths: Tensor,
        clocks: Tensor,
        planes: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        """(games, embedding), whitened and at unit length. A game without moves gets zeros."""
        inputs = planes if isinstance(self.network, Thesis) else features
        if inputs is None:
            raise ValueError(f"this network reads {', '.join(self.inputs)}")
        if not torch.compiler.is_exporting() and len(inputs) == 0:
            return self.mean.new_zeros(len(lengths), self.mean.shape[1])
        longest = lengths.max().clamp(min=2).item()
        torch._check(longest >= 2)
        if isinstance(self.network, Thesis):
            moves = self.network.encode_moves([Shard(inputs.permute(0, 2, 3, 1), move_numbers, lengths)])
            padded, is_real = pad_with_mask(moves, lengths, longest)
            # A game without moves must attend to something.
            is_real = is_real | (lengths == 0)[:, None]
            games = self.network.embed_games(padded, is_real, lengths)
        else:
            games = embed_features(self.network, inputs, move_numbers, lengths, longest)
        return self.whiten(functional.normalize(games), clocks) * (lengths > 0)[:, None]

    def whiten(self, games: Tensor, clocks: Tensor) -> Tensor:
        """Each kind of clocks has its own whitening."""
        whitened = (games - self.mean[:, None]) @ self.matrix.transpose(1, 2)  # (kinds, games, embedding)
        is_own = clocks == torch.arange(CLOCK_DETAILS, device=clocks.device)[:, None]
        return functional.normalize((whitened * is_own[:, :, None]).sum(0))


def embed_features(network: Compact, features: Tensor, move_numbers: Tensor, lengths: Tensor, longest: int) -> Tensor:
    """As `Compact.forward`, whose embedding bag and scattered sums would be loops in ONNX."""
    moves = network.reader(network.norm(network.features.weight[features].sum(1))).relu()
    phase = (move_numbers[:, None] >= network.phases).sum(1)
    is_in_phase = phase[:, None] == torch.arange(len(network.phases) + 1, device=phase.device)
    padded, _ = pad_with_mask(moves, lengths, longest)  # (games, longest, hidden)
    weights, _ = pad_with_mask(is_in_phase.to(moves.dtype), lengths, longest)  # (games, longest, phases)
    means = (weights.transpose(1, 2) @ padded) / weights.sum(1).clamp(min=1)[:, :, None]
    return network.projection(means.flatten(1))
