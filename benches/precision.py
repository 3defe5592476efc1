#!/usr/bin/env python3
"""Take the same training step in bf16 and in f32, and say how far apart the results are.

An error is the length of a difference over the length of the f32 result. Exits with 1 if one is not finite.
"""

import math
import tempfile
from pathlib import Path

import numpy  # type: ignore[import-not-found, unused-ignore]
from safetensors.numpy import load_file

from binary import Binary, argument_parser

Arrays = dict[str, numpy.ndarray]


def export(chessprint: Binary, flags: list[str], precision: str) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "step.safetensors"
        chessprint.run("bench", *flags, f"--set=runtime.precision={precision}", "--export", path)
        return dict(load_file(path))


def length(array: numpy.ndarray) -> float:
    return math.sqrt(numpy.square(array, dtype=numpy.float64).sum())


def compare(bf16: Arrays, f32: Arrays) -> None:
    names = [name for name in f32 if name.startswith("gradient.")]
    lengths = {name: length(f32[name]) for name in names}
    distances = {name: length(bf16[name] - f32[name]) for name in names}
    whole = math.hypot(*distances.values()) / math.hypot(*lengths.values())
    embeddings = length(bf16["embeddings"] - f32["embeddings"]) / length(f32["embeddings"])
    print(f"loss {bf16['loss'].item():.5f} in bf16 and {f32['loss'].item():.5f} in f32")
    print(f"error of the embeddings {embeddings:.1e}, and of the whole gradient {whole:.1e}; the worst tensors:")

    errors = {name: distances[name] / lengths[name] for name in names if lengths[name] != 0}
    for name in sorted(errors, key=lambda name: errors[name], reverse=True):
        print(f"{errors[name]:.1e} of a length of {lengths[name]:.1e} in {name}")
    if not math.isfinite(whole + embeddings):
        raise SystemExit("a result is not finite")


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    chessprint = Binary(args.binary, args.device)
    compare(export(chessprint, args.flags, "bf16"), export(chessprint, args.flags, "f32"))


if __name__ == "__main__":
    main()
