"""The three move networks in PyTorch. Each is a tower, and one or two policy heads whose logits add up."""

import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .. import policy
from .style import ConvolutionBlock, ResidualBlock, Settings, fill

TYPICAL_RATING = 2000
RATING_SCALE = 500
MAX_RATING = 3500
RATING_INPUTS = 4
VECTOR_SCALE = 4
CARRIED_HEADS = ("judge.", "value.", "time.")
# The logit of an illegal move. It is finite, so that a position with no legal move gives no NaN.
ILLEGAL = -1e9
ACTIVATIONS = {"relu": functional.relu, "swish": functional.silu, "tanh": torch.tanh}


class Adapter(nn.Module):
    """A low-rank change to a convolution's filters."""

    def __init__(self, inputs: int, rank: int, outputs: int) -> None:
        super().__init__()
        self.down = nn.Conv2d(inputs, rank, 3, padding=1, bias=False)
        self.up = nn.Linear(rank, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.down(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConditionedBlock(ResidualBlock):
    def __init__(self, filters: int, ratio: int, context: int | None) -> None:
        super().__init__(filters, ratio)
        self.condition = nn.Linear(context, 2 * filters) if context else None


class ConditionedTower(nn.Module):
    def __init__(self, planes: int, sizes: Settings, context: int | None) -> None:
        super().__init__()
        filters = sizes["filters"]
        self.stem = ConvolutionBlock(planes, filters)
        blocks = [ConditionedBlock(filters, sizes["squeeze_ratio"], context) for _ in range(sizes["blocks"])]
        self.blocks = nn.ModuleList(blocks)
        self.head = ConvolutionBlock(filters, sizes["head_filters"])
        if rank := sizes["adapter_rank"]:
            for layer in [*(block.first for block in blocks), self.head]:
                layer.adapter = Adapter(filters, rank, layer.conv.out_channels)

    def forward(self, planes: Tensor, context: Tensor | None) -> Tensor:
        """From (positions, planes, 8, 8) to (positions, head_filters, 8, 8)."""
        x = self.stem(planes).relu()
        for block in self.blocks:
            x = block(x, None if context is None else block.condition(context))
        return self.head(x).relu()


def carry(module: nn.Module, name: str, tensor: Tensor) -> None:
    """Adds a tensor to the `state_dict` of `module` under its dotted name."""
    *path, last = name.split(".")
    for part in path:
        if not hasattr(module, part):
            module.add_module(part, nn.Module())
        module = module.get_submodule(part)
    module.register_buffer(last, tensor.clone())


class MoveNetwork(nn.Module):
    """From the fields of a batch of moves to (positions, 1858) logits, in the order of `chessprint.policy.MOVES`.

    `inputs` names the fields that it reads. The heads for the result and for think time are only carried along, for
    training in chessprint.
    """

    def __init__(self, model: Settings, arrays: Mapping[str, Any]) -> None:
        super().__init__()
        tensors = {name: torch.as_tensor(array) for name, array in arrays.items()}
        sizes = model["moves"]
        if sizes["network"] == "maia3":
            raise ValueError("Maia-3's network has no twin here")
        channels = sizes["head_filters"]
        self.vector_width = model["embedding"]
        player_width = RATING_INPUTS + self.vector_width
        # A plain lc0 file has neither a context nor a from-to head.
        has_context = "context.player.weight" in tensors
        planes = tensors["tower.stem.conv.weight"].shape[1]

        self.tower = ConditionedTower(planes, sizes, sizes["context"] if has_context else None)
        for name, tensor in tensors.items():
            if name.startswith(CARRIED_HEADS):
                carry(self, name, tensor)
        self.policy = ConvolutionBlock(channels, policy.PLANES) if sizes["network"] == "lc0" else None
        self.dense = DenseHead(sizes, player_width) if sizes["network"] == "thesis" else None
        self.context = None
        self.pairs = None
        if has_context:
            occasion = nn.Embedding(*tensors["context.occasion.weight"].shape)
            self.context = nn.ModuleDict({"player": nn.Linear(player_width, sizes["context"]), "occasion": occasion})
            self.pairs = FromToHead(channels, *tensors["pairs.glances.weight"].shape)
        outputs = torch.tensor([64 * move.plane + move.origin for move in policy.MOVES])
        self.register_buffer("convolution_outputs", outputs, persistent=False)
        fill(self, tensors)

        self.inputs = ["planes", "legal"]
        if has_context:
            self.inputs += ["features", "move_features"]
        if has_context or self.dense:
            self.inputs += ["ratings", "vectors"] if self.vector_width else ["ratings"]

    def forward(
        self,
        *,
        planes: Tensor,
        legal: Tensor,
        features: Tensor | None = None,
        move_features: Tensor | None = None,
        ratings: Tensor | None = None,
        vectors: Tensor | None = None,
    ) -> Tensor:
        """Without `vectors`, the mover is nobody in particular."""
        given = {"features": features, "move_features": move_features, "ratings": ratings}
        missing = [name for name, tensor in given.items() if tensor is None and name in self.inputs]
        if missing:
            raise ValueError(f"this network also reads {', '.join(missing)}: ask `Batches` for the fields in `inputs`")
        context = None
        if self.context is not None:
            player = self.context["player"](self.describe_player(ratings, vectors))
            context = (player + self.context["occasion"](features).sum(1)).relu()
        squares = self.tower(planes, context)

        logits = torch.zeros_like(legal, dtype=squares.dtype)
        if self.policy is not None:
            logits = logits + self.policy(squares).flatten(1)[:, self.convolution_outputs]
        if self.dense is not None:
            logits = logits + self.dense(squares, self.describe_player(ratings, vectors))
        if self.pairs is not None:
            logits = logits + self.pairs(squares, legal, move_features)
        return logits.masked_fill(~legal, ILLEGAL)

    def describe_player(self, ratings: Tensor, vectors: Tensor | None) -> Tensor:
        """For the mover and the opponent, whether the rating is known and what it is. Then the mover's vector."""
        is_known = (ratings > 0).float()
        scaled = is_known * (ratings.clamp(max=MAX_RATING) - TYPICAL_RATING) / RATING_SCALE
        described = torch.stack([is_known, scaled], dim=2).flatten(1)
        if vectors is None:
            return functional.pad(described, (0, self.vector_width))
        return torch.cat([described, VECTOR_SCALE * vectors], dim=1)


class DenseHead(nn.Module):
    """Fully connected layers from the whole board and the player to every move."""

    def __init__(self, sizes: Settings, player_width: int) -> None:
        super().__init__()
        self.activation = ACTIVATIONS[sizes["activation"]]
        self.player = nn.Linear(player_width, sizes["width"])
        widths = [64 * sizes["head_filters"], *[sizes["width"]] * sizes["layers"], len(policy.MOVES)]
        self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(widths))

    def forward(self, squares: Tensor, player: Tensor) -> Tensor:
        x = self.layers[0](squares.permute(0, 2, 3, 1).flatten(1)) + self.player(player)
        for layer in self.layers[1:]:
            x = layer(self.activation(x))
        return x


class FromToHead(nn.Module):
    """Scores each legal move from its two squares and its features."""

    def __init__(self, channels: int, table_rows: int, width: int) -> None:
        super().__init__()
        self.ends = nn.Linear(channels, 2 * width)
        self.glances = nn.Embedding(table_rows, width)
        self.logit = nn.Linear(width, 1)
        self.register_buffer("origins", torch.tensor([move.origin for move in policy.MOVES]), persistent=False)
        self.register_buffer("targets", torch.tensor([move.target for move in policy.MOVES]), persistent=False)

    def forward(self, squares: Tensor, legal: Tensor, move_features: Tensor) -> Tensor:
        """`move_features` has a row for each true value of `legal`, in order."""
        as_origin, as_target = self.ends(squares.flatten(2).transpose(1, 2)).chunk(2, dim=2)  # (positions, 64, width)
        position, move = legal.nonzero(as_tuple=True)
        rows = move_features[torch.ones_like(move).cumsum(0) - 1]
        moves = as_origin[position, self.origins[move]] + as_target[position, self.targets[move]]
        scores = self.logit((moves + self.glances(rows).sum(1)).relu())[:, 0]
        return torch.zeros_like(legal, dtype=scores.dtype).index_put((position, move), scores)
