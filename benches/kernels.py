#!/usr/bin/env python3
"""List the kernels of a training step, the slowest first, with the bandwidth and the rate that each reaches."""

import json
from dataclasses import dataclass
from pathlib import Path

from binary import Binary, argument_parser


@dataclass
class Kernel:
    name: str
    launches: int
    traffic: int  # Bytes read and written.
    flops: int
    seconds: float  # 0 on the emulated device, which only counts.

    def __str__(self) -> str:
        counts = f"{self.name:<28} {self.launches:>5} launches {self.traffic / 1e9:>8.3f} GB"
        if self.seconds == 0:
            return counts
        bandwidth = self.traffic / self.seconds / 1e9
        rate = self.flops / self.seconds / 1e12
        return f"{counts} {1e3 * self.seconds:>8.3f} ms {bandwidth:>6.0f} GB/s {rate:>6.1f} TFLOP/s"


def total(kernels: list[Kernel]) -> Kernel:
    return Kernel(
        name="all",
        launches=sum(kernel.launches for kernel in kernels),
        traffic=sum(kernel.traffic for kernel in kernels),
        flops=sum(kernel.flops for kernel in kernels),
        seconds=sum(kernel.seconds for kernel in kernels),
    )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--preset", default="thesis-512")
    parser.add_argument("--append", type=Path, help="a file that takes chessprint's JSON lines, with the preset")
    args = parser.parse_args()
    lines = Binary(args.binary, args.device).run("bench", "--profile", "--preset", args.preset, *args.flags)
    rows = [row for row in lines if "kernel" in row]
    if not rows:
        raise SystemExit("chessprint listed no kernel")
    if args.append:
        with args.append.open("a") as file:
            for row in rows:
                print(json.dumps({"preset": args.preset} | row), file=file)

    kernels = [Kernel(row["kernel"], row["launches"], row["bytes"], row["flops"], row["seconds"] or 0) for row in rows]
    kernels.sort(key=lambda kernel: (kernel.seconds, kernel.traffic), reverse=True)
    print(total(kernels))
    for kernel in kernels:
        print(kernel)


if __name__ == "__main__":
    main()
