"""The services of one run, and a launcher's care for them."""

import contextlib
import json
import secrets
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from .memory import MemoryLog
from .processes import LOOPBACK, SoakFailure, free_port
from .proxy import Proxy
from .storage import Storage

SETTINGS = Path(__file__).parent / "settings.toml"
WORKERS = 3
INGEST_SERVICES = 2
# A service advertises this host with its own port, where its proxy listens.
PROXY_HOST = "127.0.0.2"
POLL_SECONDS = 0.25
# The longest that a healthy cluster may take to go on, to stop or to exit.
PATIENCE_SECONDS = 400
# Any fails the soak, but up to so many it goes on, to see what else is wrong.
MOST_UNASKED_ENDINGS = 30


@dataclass(eq=False)
class Service:
    name: str
    port: int
    # Others reach it through these.
    inbound: list[Proxy] = field(default_factory=list)
    # It reaches the coordinator through these.
    outbound: list[Proxy] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    # None while the soak keeps it dead, and once it has finished.
    process: subprocess.Popen[bytes] | None = None


class Cluster:
    """Trains `task` in the storage's folder of that name, and keeps its logs in `folder`."""

    def __init__(self, binary: str, task: str, folder: Path, storage: Storage) -> None:
        self.binary = binary
        self.task = task
        self.folder = folder
        self.storage = storage
        self.memory = MemoryLog()
        self.token = secrets.token_hex(16)
        self.unasked_endings: list[str] = []
        self.measured: list[Service] = []

        self.coordinator = Service("coordinator", free_port())
        data = ["--data", storage.url("data")]
        self.ingest = [self.member(f"ingest-{n + 1}", ["ingest", *data]) for n in range(INGEST_SERVICES)]
        self.workers = [self.member(f"worker-{n + 1}", ["worker"]) for n in range(WORKERS)]
        self.members = [*self.ingest, *self.workers]
        self.services = [self.coordinator, *self.members]

    def member(self, name: str, arguments: list[str]) -> Service:
        """An ingest service or a worker, with a proxy on each side."""
        port = free_port()
        to_coordinator = Proxy(LOOPBACK, free_port(), self.coordinator.port)
        self.coordinator.inbound.append(to_coordinator)
        arguments = [*arguments, "--coordinator", to_coordinator.address, "--advertise", PROXY_HOST]
        return Service(name, port, [Proxy(PROXY_HOST, port, port)], [to_coordinator], arguments)

    def start(self, training_flags: list[str]) -> None:
        places = ["--data", self.storage.url("data"), "--out", self.storage.url(self.task)]
        # It lingers until it is stopped, so that a member that was dead at the end still hears of it.
        options = ["--workers", str(WORKERS), "--set", "services.linger_seconds=1000000"]
        self.coordinator.arguments = ["coordinator", *training_flags, *places, *options]
        for service in self.services:
            self.launch(service)

    def launch(self, service: Service) -> None:
        command = [self.binary, "serve", *service.arguments, "--listen", f"{LOOPBACK}:{service.port}"]
        command += ["--config", str(SETTINGS), "--threads", "1"]
        environment = self.storage.environment() | {"CHESSPRINT_TOKEN": self.token}
        with self.log_of(service).open("ab") as log:
            service.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def log_of(self, service: Service) -> Path:
        return self.folder / f"{service.name}.log"

    def end(self, service: Service, by: signal.Signals = signal.SIGKILL) -> int | None:
        """Returns its exit status, if it was running."""
        if service.process is None:
            return None
        service.process.send_signal(by)
        try:
            status = service.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise SoakFailure(f"{service.name} has not ended after {by.name}") from None
        service.process = None
        return status

    def stop(self) -> int:
        """Ends every service, after a checkpoint. Returns the steps that the run has taken."""
        self.end(self.coordinator, signal.SIGTERM)
        for service in self.members:
            self.end(service)
        return len(self.storage.read(f"{self.task}/metrics.jsonl").splitlines())

    def close(self) -> None:
        for service in self.services:
            self.end(service)
            for proxy in service.inbound:
                proxy.close()

    def status(self) -> dict[str, Any]:
        """Asks past the proxies. Empty if the coordinator does not answer."""
        with contextlib.closing(HTTPConnection(LOOPBACK, self.coordinator.port, timeout=2)) as connection:
            try:
                connection.request("GET", "/status", headers={"Authorization": f"Bearer {self.token}"})
                return dict(json.load(connection.getresponse()))
            except (OSError, HTTPException):
                return {}

    def has_finished(self) -> bool:
        return self.status().get("state") == "finished"

    def has_model(self) -> bool:
        """Unlike `has_finished`, this is known while the coordinator is away."""
        return self.storage.contains(f"{self.task}/model.safetensors")

    @contextlib.contextmanager
    def measuring_memory(self) -> Iterator[list[Service]]:
        """Samples one service of each kind meanwhile, and gives those."""
        self.measured = [self.coordinator, self.ingest[0], self.workers[0]]
        yield self.measured
        self.measured = []

    def tend(self) -> None:
        """Lets a moment pass. Samples memory, and replaces any service that has ended before the run has."""
        time.sleep(POLL_SECONDS)
        for service in self.services:
            if service.process is None:
                continue
            status = service.process.poll()
            if status is None:
                if service in self.measured:
                    self.memory.sample(service.name, service.process.pid)
            elif status == 0 and service is not self.coordinator and self.has_model():
                service.process = None
            else:
                last_line = self.log_of(service).read_text(errors="replace").strip().rpartition("\n")[2]
                self.note_unasked_ending(f"{service.name} exited with {status}: {last_line}")
                self.launch(service)

    def note_unasked_ending(self, description: str) -> None:
        print(f"{self.task}: {description}", flush=True)
        self.unasked_endings.append(description)
        if len(self.unasked_endings) > MOST_UNASKED_ENDINGS:
            raise SoakFailure(f"{self.task}: services keep ending")

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.tend()

    def wait_until(self, condition: Callable[[], bool], expectation: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                cause = self.status().get("bottleneck", "the coordinator does not answer")
                raise SoakFailure(f"{self.task}: waited {PATIENCE_SECONDS} s for {expectation}: {cause}")
            self.tend()

    def await_progress(self) -> None:
        """Returns once the run has been seen to take a step, or has finished."""
        steps_seen: set[int] = set()

        def has_progressed() -> bool:
            status = self.status()
            if status.get("state") == "failed":
                self.note_unasked_ending(f"the run failed: {status['bottleneck']}")
                self.end(self.coordinator)
                self.launch(self.coordinator)
            elif status:
                steps_seen.add(status["step"])
                return bool(status["state"] == "finished" or status["step"] > min(steps_seen))
            return False

        self.wait_until(has_progressed, "a step")

    def await_exits(self) -> None:
        """At the end of the run, every service must exit with 0."""
        self.wait_until(lambda: all(member.process is None for member in self.members), "the members to exit")
        status = self.end(self.coordinator, signal.SIGTERM)
        if status != 0:
            self.note_unasked_ending(f"the coordinator of a finished run exited with {status}")
