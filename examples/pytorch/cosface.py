"""Train a style encoder of your own with the CosFace loss, and score it by chessprint's protocol.

    torchrun --standalone --nproc-per-node 2 examples/pytorch/cosface.py DATA OUT

The same command resumes a run that was stopped, on any number of ranks.
"""

import argparse
from pathlib import Path

import chessprint
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

PLAYERS = 48
GAMES = 12
WIDTH = 128
SCALE = 16.0
MARGIN = 0.1
SAVE_EVERY = 20


class Encoder(nn.Module):
    def __init__(self, player_count: int) -> None:
        super().__init__()
        self.features = nn.EmbeddingBag(chessprint.STYLE_FEATURE_VALUES, WIDTH, mode="mean")
        self.moves = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH))
        self.centres = nn.Parameter(0.01 * torch.randn(player_count, WIDTH))

    def embed(self, batch: dict[str, Tensor]) -> Tensor:
        """A unit vector for each game. The games' moves lie back to back."""
        moves = self.moves(self.features(batch["features"]))
        game_of_move = torch.repeat_interleave(batch["lengths"])
        games = moves.new_zeros(len(batch["lengths"]), WIDTH).index_add(0, game_of_move, moves)
        return functional.normalize(games)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The sum of the games' losses: each must be nearest to its own player's centre, by a margin."""
        cosines = self.embed(batch) @ functional.normalize(self.centres).T
        margins = MARGIN * functional.one_hot(batch["players"], len(self.centres))
        return functional.cross_entropy(SCALE * (cosines - margins), batch["players"], reduction="sum")


def train(encoder: Encoder, data: chessprint.Dataset, checkpoint: Path, steps: int) -> None:
    optimiser = torch.optim.AdamW(encoder.parameters(), lr=0.01)
    start = 1
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        encoder.load_state_dict(saved["encoder"])
        optimiser.load_state_dict(saved["optimiser"])
        start = saved["step"] + 1

    # A batch follows from its step, so the step is all that the data needs to resume. Each rank gets its own share.
    fields = ["features", "lengths", "players"]
    batches = chessprint.Batches(data, "style", fields=fields, players=PLAYERS, games=GAMES, start=start, steps=steps)
    replicated = DistributedDataParallel(encoder)
    for batch in DataLoader(batches, batch_size=None):
        # The ranks' gradients are averaged, and their shares may differ in size.
        loss = replicated(batch) * distributed.get_world_size() / (PLAYERS * GAMES)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

        step = batch["step"]
        if distributed.get_rank() == 0 and (step % SAVE_EVERY == 0 or step == steps):
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
            unfinished = checkpoint.with_suffix(".unfinished")
            torch.save({"encoder": encoder.state_dict(), "optimiser": optimiser.state_dict(), "step": step}, unfinished)
            unfinished.replace(checkpoint)


def score(encoder: Encoder, data: chessprint.Dataset, out: Path) -> None:
    every_seat = chessprint.Batches(data, split="all", fields=["features", "lengths", "seats"], rank=0, world_size=1)
    seats = []
    vectors = []
    with torch.no_grad():
        for batch in DataLoader(every_seat, batch_size=None):
            seats.append(batch["seats"])
            vectors.append(encoder.embed(batch))
    scores = chessprint.evaluate_vectors(data.vector_table(torch.cat(seats), torch.cat(vectors)), data, out)
    print(f"P@1 {scores['p_at_1']:.1%}, and the baseline's {scores['baseline_p_at_1']:.1%}: {scores['report_html']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=chessprint.Dataset, help="a folder that `chessprint ingest` wrote")
    parser.add_argument("out", type=Path, help="a folder for the checkpoint and the report")
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    distributed.init_process_group("gloo")
    is_first_rank = distributed.get_rank() == 0
    torch.manual_seed(0)
    encoder = Encoder(len(arguments.data.players))
    train(encoder, arguments.data, arguments.out / "checkpoint.pt", arguments.steps)
    distributed.destroy_process_group()
    if is_first_rank:
        score(encoder, arguments.data, arguments.out / "report")


if __name__ == "__main__":
    main()
