"""Signals, threads, forks and torchrun."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import chessprint
import pytest
import torch
from conftest import COMMAND, QUICK_FITTING, ROOT, SMALL_BATCH, command

# Runs the example, and notes each batch that it trains on.
SPY = """
import json, os, runpy, sys
import chessprint

class Batches(chessprint.Batches):
    def __init__(self, *arguments, fields, **options):
        self.is_training = "start" in options
        super().__init__(*arguments, fields=[*fields, "games"], **options)

    def __iter__(self):
        for batch in super().__iter__():
            if self.is_training:
                with open(f"{os.environ['SEEN']}-{os.environ['RANK']}", "a") as file:
                    print(json.dumps([batch["step"], batch["games"].tolist()]), file=file)
            yield batch

chessprint.Batches = Batches
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_ctrl_c_saves_the_run_and_the_same_call_resumes_it(data, tmp_path):
    def train(out, **options):
        return chessprint.train(
            "style", data, tmp_path / out, steps=400, settings=SMALL_BATCH | QUICK_FITTING, **options
        )

    sent = []

    def interrupt(stage, done, total):
        if stage == "train" and done > 0 and not sent:
            sent.append(total)
            # From another thread, which can run only if the GIL is free.
            threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()

    with pytest.raises(KeyboardInterrupt):
        train("stopped", on_progress=interrupt)
    assert sent == [400]
    assert list((tmp_path / "stopped/checkpoints").iterdir())
    assert not (tmp_path / "stopped/model.safetensors").exists()
    train("stopped")
    train("whole")
    assert (tmp_path / "stopped/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


def test_other_threads_run_while_a_job_waits(gallery, some_games, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Timer(0.2, (tmp_path / "pipe").write_bytes, [some_games.read_bytes()])
    writer.start()
    assert chessprint.Gallery(gallery).identify(tmp_path / "pipe")


def test_warnings_go_to_the_logger(gallery, months, caplog):
    chessprint.Gallery(gallery).identify(months[0])
    assert [record.name for record in caplog.records if "too good" in record.message] == ["chessprint"]


def open_in_child(run, messages):
    try:
        chessprint.StyleModel(run)
    except chessprint.Error as error:
        messages.put(str(error))


def test_a_forked_process_is_told_why_it_cannot_compute(style_run):
    context = multiprocessing.get_context("fork")
    messages = context.Queue()
    context.Process(target=open_in_child, args=(style_run, messages)).start()
    assert "spawn" in messages.get(timeout=60)


def test_the_command_does_the_main_job_with_worker_processes(tmp_path):
    assert command("run", "--out", tmp_path, "--steps", 20, "--workers", 2, "--set=evaluate.quick=true")[-1][
        "simulated"
    ]
    assert subprocess.run([*COMMAND, "run", "--set=no.such=1"], capture_output=True).returncode == 2


def test_the_package_needs_no_pytorch(data):
    code = "import sys; sys.modules['torch'] = None; import chessprint\n"
    code += f"print(len(list(chessprint.Batches({os.fspath(data)!r}, steps=2))))"
    assert subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True).stdout == "2\n"


def torchrun(ranks, data, out, steps, tmp_path):
    """What the example printed, and each step's games."""
    (tmp_path / "spy.py").write_text(SPY)
    seen = tmp_path / f"seen-{out}-{ranks}"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launcher += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", tmp_path / "spy.py"]
    words = [ROOT / "examples/pytorch/cosface.py", data, tmp_path / out, f"--steps={steps}"]
    done = subprocess.run([*launcher, *words], env=os.environ | {"SEEN": str(seen)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    games = {}
    for rank in range(ranks):
        with open(f"{seen}-{rank}") as file:
            for step, rows in map(json.loads, file):
                games.setdefault(step, []).extend(rows)
    return done.stdout, list(games.items())


def test_the_example_resumes_on_other_ranks_and_sees_each_step_once(data, tmp_path):
    _, before = torchrun(2, data, "resumed", 5, tmp_path)
    printed, after = torchrun(3, data, "resumed", 9, tmp_path)
    planned = chessprint.Batches(data, fields=["games"], steps=9)
    assert before + after == [(batch["step"], batch["games"].tolist()) for batch in planned]
    assert "P@1" in printed

    torchrun(1, data, "whole", 9, tmp_path)
    resumed, whole = (torch.load(tmp_path / out / "checkpoint.pt")["encoder"] for out in ("resumed", "whole"))
    for name, tensor in whole.items():
        assert (resumed[name] - tensor).abs().mean() < 1e-5, name
