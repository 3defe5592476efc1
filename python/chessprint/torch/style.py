"""PyTorch twins of the style networks and their loss. They load chessprint's safetensors by name.

This file imports nothing of the package, since it is also examples/pytorch/twins.py.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

Settings = dict[str, Any]


@dataclass
class Shard:
    """Some games' moves, back to back. Each shard is one batch-norm group."""

    inputs: Tensor
    numbers: Tensor
    lengths: Tensor


def mean_by(rows: Tensor, pool_of: Tensor, pools: int) -> Tensor:
    # Summed in at least f32. The rows are counted with index_add, since bincount makes the host wait for the device.
    wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
    sums = wide.new_zeros(pools, rows.shape[1]).index_add(0, pool_of, wide)
    counts = wide.new_zeros(pools).index_add(0, pool_of, wide.new_ones(len(rows)))
    return (sums / counts.clamp(min=1)[:, None]).to(rows.dtype)


def position_encoding(numbers: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """The sinusoids of move numbers, from (moves) to (moves, width)."""
    # Rounding to bf16 would lose all that f64 adds.
    working = torch.float32 if dtype == torch.bfloat16 else torch.float64
    index = torch.arange(width, device=numbers.device)
    rates = 10_000 ** -((index - index % 2).to(working) / width)
    return torch.sin(numbers[:, None] * rates + index % 2 * math.pi / 2).to(dtype)


def pad(moves: Tensor, lengths: Tensor, longest: int) -> tuple[Tensor, Tensor | None]:
    """From (moves, width) to (games, longest, width), with a mask of the real moves unless all are real.

    No shape depends on a tensor's values, so it compiles into one graph.
    """
    if len(moves) == len(lengths) * longest:
        return moves.unflatten(0, (len(lengths), longest)), None
    return pad_with_mask(moves, lengths, longest)


def pad_with_mask(moves: Tensor, lengths: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    offsets = torch.arange(longest, device=moves.device)
    is_real = offsets < lengths[:, None]
    starts = lengths.cumsum(0) - lengths
    rows = (starts[:, None] + offsets).clamp(max=len(moves) - 1)
    return moves[rows] * is_real[:, :, None], is_real


class ConvolutionBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.adapter: nn.Module | None = None
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        output = self.conv(x)
        if self.adapter is not None:
            output = output + self.adapter(x)
        return self.norm.forward(output)


class ResidualBlock(nn.Module):
    def __init__(self, filters: int, ratio: int) -> None:
        super().__init__()
        self.first, self.second = ConvolutionBlock(filters, filters), ConvolutionBlock(filters, filters)
        self.squeeze = nn.Linear(filters, max(filters // ratio, 1))
        self.expand = nn.Linear(max(filters // ratio, 1), 2 * filters)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """`condition` is (boards, 2 x filters), and adds to the gates' logits and to the shifts."""
        inner = self.second(self.first(x).relu_())
        controls = self.expand(self.squeeze(inner.mean((2, 3))).relu())
        if condition is not None:
            controls = controls + condition
        gate, shift = controls[:, :, None, None].chunk(2, 1)
        return torch.addcmul(shift, gate.sigmoid(), inner).add_(x).relu_()


class Tower(nn.Module):
    def __init__(self, planes: int, sizes: Settings) -> None:
        super().__init__()
        filters = sizes["filters"]
        self.stem, self.head = ConvolutionBlock(planes, filters), ConvolutionBlock(filters, filters)
        self.blocks = nn.Sequential(*(ResidualBlock(filters, sizes["squeeze_ratio"]) for _ in range(sizes["blocks"])))

    def forward(self, planes: Tensor) -> Tensor:
        """From (moves, 8, 8, planes) to (moves, 8, 8, filters), in the memory format of the weights."""
        x = planes.permute(0, 3, 1, 2)
        x = x.contiguous() if self.stem.conv.weight.is_contiguous() else x
        return torch.relu_(self.head(self.blocks(self.stem(x).relu_()))).permute(0, 2, 3, 1)


class EncoderLayer(nn.Module):
    def __init__(self, sizes: Settings) -> None:
        super().__init__()
        width, inner, self.heads = sizes["width"], sizes["heads"] * sizes["head_size"], sizes["heads"]
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        self.widen, self.narrow = nn.Linear(width, sizes["mlp"]), nn.Linear(sizes["mlp"], width)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))
        return torch.add(x, self.narrow(functional.gelu(self.widen(self.mlp_norm(x)))))


class Thesis(nn.Module):
    def __init__(self, model: Settings) -> None:
        super().__init__()
        sizes = model["thesis"]
        self.tower = Tower(42 if model["clocks"] else 34, sizes)
        self.move_hidden = nn.Linear(64 * sizes["filters"], sizes["move_width"])
        self.move_output = nn.Linear(sizes["move_width"], sizes["move_width"])
        self.to_width = nn.Linear(sizes["move_width"], sizes["width"])
        self.layers = nn.ModuleList(EncoderLayer(sizes) for _ in range(sizes["layers"]))
        self.norm, self.projection = nn.LayerNorm(sizes["width"]), nn.Linear(sizes["width"], model["embedding"])
        self.ge2e = nn.ParameterDict({"scale": torch.tensor([10.0])})

    def forward(self, shards: list[Shard], longest: int | None = None) -> Tensor:
        """`longest` is at least the length of every game. With it, the host never waits and the graph is whole."""
        lengths = torch.cat([shard.lengths for shard in shards])
        if longest is None:
            longest = int(lengths.max())
        x, is_real = pad(self.encode_moves(shards), lengths, longest)
        return self.embed_games(x, is_real, lengths)

    def encode_moves(self, shards: list[Shard]) -> Tensor:
        """(moves, width)"""
        boards = torch.cat([self.tower(shard.inputs).flatten(1) for shard in shards])
        moves = self.to_width(self.move_output(self.move_hidden(boards).relu()))
        numbers = torch.cat([shard.numbers for shard in shards])
        return moves + position_encoding(numbers, moves.shape[1], moves.dtype)

    def embed_games(self, x: Tensor, is_real: Tensor | None, lengths: Tensor) -> Tensor:
        """From what `pad` gives to (games, embedding)."""
        mask = None if is_real is None else is_real[:, None, None]
        for layer in self.layers:
            x = layer(x, mask)
        if is_real is not None:
            x = x * is_real[:, :, None]
        games = x.sum(1) / lengths.clamp(min=1)[:, None]
        return torch.tanh(self.projection(self.norm(games)))


class Compact(nn.Module):
    """Without dropout."""

    def __init__(self, model: Settings, entries: int) -> None:
        super().__init__()
        sizes = model["compact"]
        self.register_buffer("phases", torch.tensor(sizes["phases"]), persistent=False)
        self.features = nn.EmbeddingBag(entries, sizes["width"], mode="sum")
        self.norm, self.reader = nn.LayerNorm(sizes["width"]), nn.Linear(sizes["width"], sizes["hidden"])
        self.projection = nn.Linear((len(self.phases) + 1) * sizes["hidden"], model["embedding"])
        self.ge2e = nn.ParameterDict({"scale": torch.tensor([10.0])})

    def forward(self, shards: list[Shard]) -> Tensor:
        moves = self.reader(self.norm(self.features(torch.cat([shard.inputs for shard in shards]).long()))).relu()
        lengths = torch.cat([shard.lengths for shard in shards])
        phases = len(self.phases) + 1
        phase = torch.bucketize(torch.cat([shard.numbers for shard in shards]), self.phases, right=True)
        game = torch.repeat_interleave(lengths, output_size=len(moves))
        pools = mean_by(moves, game * phases + phase, len(lengths) * phases)
        return self.projection.forward(pools.view(len(lengths), -1))


def ge2e_loss(embeddings: Tensor, players: int, scale: Tensor, reduction: str) -> Tensor:
    """Row i of the embeddings is by player i % players."""
    games = functional.normalize(embeddings, dim=1).unflatten(0, (-1, players))
    sums = games.sum(0)
    own = functional.cosine_similarity(games, sums - games, dim=2)
    cosines = torch.diagonal_scatter(games @ functional.normalize(sums, dim=1).T, own, dim1=1, dim2=2)
    targets = torch.arange(players, device=games.device).repeat(len(games))
    return functional.cross_entropy(scale.abs() * cosines.flatten(0, 1), targets, reduction=reduction)


def fill(twin: nn.Module, tensors: dict[str, Tensor]) -> None:
    twin.load_state_dict({name: tensors[name] for name in twin.state_dict() if "num_batches" not in name}, strict=False)


def load(model: Settings, tensors: dict[str, Tensor]) -> Thesis | Compact:
    """The twin of a model with these settings, holding the weights among `tensors`."""
    twin = Thesis(model) if model["network"] == "thesis" else Compact(model, len(tensors["features.weight"]))
    fill(twin, tensors)
    return twin


class Run:
    """The finished model in a folder that `chessprint train style` wrote."""

    def __init__(self, folder: Path | str) -> None:
        folder = Path(folder)
        with safe_open(folder / "model.safetensors", "pt") as file:
            info = json.loads(file.metadata()["chessprint"])["info"]
        if info["task"] != "style":
            raise ValueError(f"{folder} is a run of {info['task']}, and not of style")
        self.tensors = load_file(folder / "model.safetensors")
        self.network = load(info["model"], self.tensors).eval()

    def game_vectors(self, encoded: dict[str, Tensor]) -> Tensor:
        """(games, embedding) at unit length, from a file that `chessprint encode` wrote."""
        games = Shard(encoded["inputs"], encoded["numbers"].long(), encoded["lengths"].long())
        return functional.normalize(self.network([games]))

    def player_vector(self, encoded: dict[str, Tensor]) -> Tensor:
        """The network's part of the player's vector, at unit length. Each kind of clocks has its own whitening."""
        games, total = self.game_vectors(encoded), torch.zeros(())
        for clocks in range(3):
            vectors = games[(encoded["clocks"] == clocks) & (encoded["lengths"] > 0)]
            if "whitening.mean" in self.tensors:
                mean, matrix = (self.tensors[f"whitening.{part}"][clocks] for part in ("mean", "matrix"))
                vectors = (vectors - mean) @ matrix.T
            total = total + vectors.sum(0)
        return functional.normalize(total, dim=0)
