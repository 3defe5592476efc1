"""The commands that gpu.sh runs, each with the lines of its output that the summary repeats."""

import gzip
import importlib.util
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from binary import batch
from timebox import Part

BENCHES = Path(__file__).resolve().parent
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
# The sizes of a rehearsal.
TINY_THESIS = {"blocks": 1, "filters": 8, "move_width": 16, "width": 16, "layers": 1, "head_size": 8, "mlp": 32}
TINY_COMPACT = {"width": 16, "hidden": 16}
TINY = [
    *batch(players=3, games=2, shards=2),
    *(f"--set=model.thesis.{name}={size}" for name, size in TINY_THESIS.items()),
    *(f"--set=model.compact.{name}={size}" for name, size in TINY_COMPACT.items()),
]
# Parts of the names of cuBLAS's kernels, which are not ours to check for races and would take most of the time.
CUBLAS_KERNELS = ["gemm", "gemv", "nvjet", "cutlass", "cublas"]


def library_path() -> str:
    """Where chessprint finds NVRTC, cuBLAS and cuRAND. PyTorch's wheels carry them, so no toolkit is needed."""
    folders = [os.environ.get("CUDA_LIBRARIES", ""), os.environ.get("LD_LIBRARY_PATH", "")]
    wheels = importlib.util.find_spec("nvidia")
    if wheels is not None:
        for package in wheels.submodule_search_locations or []:
            folders += sorted(str(folder) for folder in Path(package).glob("*/lib"))
    folders.append(str(TOOLKIT / "lib64"))
    return ":".join(folder for folder in folders if folder)


def missing(*modules: str) -> str | None:
    """Why a part that imports these must be skipped, or None."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            return f"Python has no module {module}"
    return None


@dataclass
class PartFactory:
    """Knows the machine and the sizes, and makes each part's command."""

    scratch: Path
    out: Path
    sources: list[str]
    device: str
    is_rehearsal: bool

    @property
    def executable(self) -> Path:
        return self.scratch / "chessprint"

    @property
    def launcher(self) -> Path:
        """Starts the executable with its libraries, which leaves PyTorch to find its own."""
        return self.scratch / "launch"

    def unpack(self, archive: Path) -> None:
        self.executable.write_bytes(gzip.decompress(archive.read_bytes()))
        self.executable.chmod(0o755)
        command = shlex.join(["env", f"LD_LIBRARY_PATH={library_path()}", str(self.executable)])
        self.launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.launcher.chmod(0o755)

    def preset(self, name: str) -> list[str]:
        return [f"--preset={name}", *self.sizes()]

    def sizes(self) -> list[str]:
        return TINY if self.is_rehearsal else []

    def steps(self, count: int) -> str:
        return f"--steps={20 if self.is_rehearsal else count}"

    def repeats(self) -> str:
        return f"--repeats={2 if self.is_rehearsal else 30}"

    def chessprint(self, *words: str | Path) -> list[str | Path]:
        return [self.launcher, *words, f"--device={self.device}"]

    def script(self, name: str, *words: str | Path) -> list[str | Path]:
        return [sys.executable, BENCHES / name, f"--binary={self.launcher}", f"--device={self.device}", *words]

    def identify(self) -> list[Part]:
        query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
        skip = None if shutil.which("nvidia-smi") else "there is no nvidia-smi"
        return [Part("version", 10, [self.launcher, "--version"]), Part("GPU", 6, query, skip=skip)]

    def doctor(self, precision: str, share: float) -> Part:
        command = self.chessprint("doctor", f"--set=runtime.precision={precision}")
        return Part(f"doctor, {precision} precision", share, command, quote="^device|WRONG")

    def step_time(self, preset: str, share: float) -> Part:
        # JSON, since the words round a step to a millisecond.
        command = self.chessprint("bench", *self.preset(preset), self.repeats(), "--json")
        return Part(f"step of {preset}, without feeding", share, command, quote='"step"')

    def kernels(self, preset: str, share: float) -> Part:
        # The CPU has no kernels to list. The emulated device counts them, without times.
        device = "emulated" if self.device == "cpu" else self.device
        words = [f"--device={device}", f"--preset={preset}", f"--append={self.out / 'kernels.jsonl'}"]
        return Part(f"kernels of {preset}", share, self.script("kernels.py", *words, "--", *self.sizes()))

    def gradients(self, preset: str, share: float) -> Part:
        command = self.script("precision.py", "--", *self.preset(preset))
        skip = missing("numpy", "safetensors")
        return Part(f"bf16 against f32 in {preset}", share, command, quote_limit=4, skip=skip)

    def dataset(self, share: float) -> Part:
        out = f"--out={self.scratch / 'data'}"
        if self.sources:
            return Part("dataset", share, [self.launcher, "ingest", *self.sources, out], quote_limit=2)
        # Only `run` simulates players. It trains too, so it is given the least to do.
        least = ["--steps=1", "--device=cpu", "--set=evaluate.conditions=[]", "--set=calibration.players=0"]
        return Part("dataset of simulated players", share, [self.launcher, "run", out, *least], quote_limit=0)

    def feeding(self, preset: str, share: float) -> Part:
        files = [f"--data={self.scratch / 'data'}", f"--metrics={self.out / 'metrics.jsonl'}"]
        command = self.script("feeding.py", *files, "--", *self.preset(preset), self.steps(200))
        return Part(f"training of {preset}, with live feeding", share, command)

    def sanitize(self, tool: str, subject: str, share: float, *words: str) -> Part:
        sanitizer = shutil.which("compute-sanitizer") or shutil.which(TOOLKIT / "bin/compute-sanitizer")
        options = [f"--tool={tool}", "--error-exitcode=1", "--print-limit=20"]
        if tool == "memcheck":
            # Uploads have a stream of their own, and memory is allocated and freed in stream order.
            options.append("--track-stream-ordered-races=all")
        if tool == "racecheck":
            options += [f"--kernel-name-exclude=kns={name}" for name in CUBLAS_KERNELS]
        # Without the launcher, so that the process which the sanitizer starts is the one to check.
        command = ["env", f"LD_LIBRARY_PATH={library_path()}", str(sanitizer), *options, str(self.executable)]
        command += [*words, f"--device={self.device}"]
        part = Part(f"compute-sanitizer's {tool} of {subject}", share, command, quote_limit=3)
        part.quote = "^=+ .*(SUMMARY|Error|Invalid|not supported)"
        if sanitizer is None:
            part.skip = "there is no compute-sanitizer"
        elif not self.device.startswith("cuda"):
            part.skip = "the device is not a GPU"
        return part

    def peer(self, preset: str, share: float) -> Part:
        device = "cpu" if self.is_rehearsal else self.device
        command = self.script("peer.py", f"--torch-device={device}", self.repeats(), "--", *self.preset(preset))
        return Part(f"{preset} beside PyTorch", share, command, skip=missing("torch", "safetensors"))

    def parity(self, subject: str, share: float, *modules: str) -> Part:
        command = self.script("networks.py", f"--only={subject}")
        skip = missing("torch", "safetensors", *modules)
        return Part(f"parity of the {subject}", share, command, quote=r"^\| [P`]|^Planes", quote_limit=7, skip=skip)

    def other_task(self, name: str, variable: str, share: float, script: str, *flag: str) -> Part:
        """A script that needs python-chess, and the file that an environment variable names."""
        path = os.environ.get(variable, "")
        skip = missing("torch", "safetensors", "chess") if path else f"{variable} is not set"
        return Part(f"{name} beside PyTorch", share, self.script(script, *flag, path), quote=r"^[^|]|^\| ", skip=skip)

    def accuracy(self, preset: str, steps: int, share: float, *settings: str) -> Part:
        flags = [*self.preset(preset), self.steps(steps), "--set=evaluate.conditions=[]", *settings]
        command = self.chessprint("run", *self.sources, f"--out={self.scratch / preset}", *flags)
        skip = None if self.sources else "no SOURCE was given"
        return Part(f"short training of {preset}", share, command, quote="^Trained|P@1|%", quote_limit=10, skip=skip)
