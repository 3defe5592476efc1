"""Whether a process's memory is flat."""

import os
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

# Memory may grow by both of these together. A coordinator on S3 keeps all of metrics.jsonl, for one thing.
ALLOWED_SHARE = 0.1
ALLOWED_MIB = 8
# About a minute's. In less, a process is still warming up.
FEWEST_SAMPLES = 240


@dataclass
class Growth:
    """From the first half's peak, since a worker needs more in a small team, to the last quarter's median."""

    service: str
    early_mib: float
    late_mib: float

    def is_flat(self) -> bool:
        return self.late_mib <= self.early_mib * (1 + ALLOWED_SHARE) + ALLOWED_MIB

    def __str__(self) -> str:
        return f"{self.service} had at most {self.early_mib:.1f} MiB early on, and {self.late_mib:.1f} MiB at the end"


class MemoryLog:
    def __init__(self) -> None:
        self.samples: dict[str, list[float]] = defaultdict(list)

    def sample(self, service: str, pid: int) -> None:
        """Records the resident memory that is not a file's, since the program's own code is read in over time."""
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
        self.samples[service].append((resident - shared) * os.sysconf("SC_PAGE_SIZE") / 2**20)

    def growths(self) -> list[Growth]:
        growths = []
        for service, samples in self.samples.items():
            if len(samples) >= FEWEST_SAMPLES:
                quarter = len(samples) // 4
                early = max(samples[: 2 * quarter])
                growths.append(Growth(service, early, statistics.median(samples[-quarter:])))
        return growths
