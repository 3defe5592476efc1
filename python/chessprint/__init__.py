"""Learns from chess games who is playing, what they will play, and how a game will end.

`Batches` feeds a model of your own with the games that chessprint trains on. `StyleModel`, `Gallery`, `MoveModel` and
`OutcomeModel` answer questions, and `ingest`, `train`, `evaluate` and `enroll` do what those commands do.

Every call lets go of the GIL and answers Ctrl-C. A failure raises `Error`, and warnings go to the logger "chessprint".
"""

import importlib
import os
from typing import TYPE_CHECKING

from ._dataset import Dataset
from ._errors import Error, UsageError
from ._jobs import enroll, evaluate, evaluate_vectors, forget, ingest, simulate, train
from ._models import Gallery, MoveModel, OutcomeModel, StyleModel
from ._native import MOVE_FEATURE_VALUES, POSITION_FEATURE_VALUES, STYLE_FEATURE_VALUES, VERSION

if TYPE_CHECKING:
    from ._batches import Batches

__version__ = VERSION
__all__ = [
    "MOVE_FEATURE_VALUES",
    "POSITION_FEATURE_VALUES",
    "STYLE_FEATURE_VALUES",
    "Batches",
    "Dataset",
    "Error",
    "Gallery",
    "MoveModel",
    "OutcomeModel",
    "StyleModel",
    "UsageError",
    "enroll",
    "evaluate",
    "evaluate_vectors",
    "forget",
    "ingest",
    "simulate",
    "train",
]

# The cores belong to our own threads. candle's pool would spin beside them, and has no other switch.
os.environ["CANDLE_NUM_THREADS"] = "1"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Batches imports PyTorch if it is there, which takes seconds that the command should not wait for.
        if name == "Batches":
            from ._batches import Batches

            return Batches
        if name in ("policy", "torch"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
