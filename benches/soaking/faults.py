"""The faults, and their random choice."""

import contextlib
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from .proxy import Proxy
from .services import Cluster, Service

# Ranges of seconds. A fault may be shorter or longer than services.timeout_seconds.
FAULT_SECONDS = (0.5, 8.0)
LONG_OUTAGE_SECONDS = (30.0, 90.0)
CALM_SECONDS = (2.0, 10.0)
MOST_SERVICES_AT_ONCE = 3
# The chances that a disturbance is a kill of every worker, that it has an outage of the storage, and that this is long.
ALL_WORKERS_CHANCE = 0.08
OUTAGE_CHANCE = 0.25
LONG_OUTAGE_CHANCE = 0.15


@dataclass
class Fault:
    kind: str
    target: str
    # The fault lasts for as long as this context.
    apply: Callable[[], AbstractContextManager[None]]


@contextlib.contextmanager
def killed(cluster: Cluster, service: Service) -> Iterator[None]:
    cluster.end(service)
    yield
    cluster.launch(service)


@contextlib.contextmanager
def frozen(service: Service) -> Iterator[None]:
    process = service.process
    if process:
        process.send_signal(signal.SIGSTOP)
    yield
    if process:
        process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def silenced(proxies: Sequence[Proxy]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for proxy in proxies:
            stack.enter_context(proxy.silent())
        yield


class FaultInjector:
    """A seed gives the same sequence of faults. The steps that they meet depend on the machine."""

    def __init__(self, cluster: Cluster, chance: random.Random) -> None:
        self.cluster = cluster
        self.chance = chance
        self.counts: Counter[str] = Counter()

    def disturb(self, spared: Sequence[Service] = ()) -> None:
        """Applies a few faults at once, ends them, and waits for the run to go on. It kills none of `spared`."""
        faults = self.choose_service_faults(spared)
        seconds = self.chance.uniform(*FAULT_SECONDS)
        if self.chance.random() < OUTAGE_CHANCE:
            faults.append(self.choose_outage())
            if self.chance.random() < LONG_OUTAGE_CHANCE:
                seconds = self.chance.uniform(*LONG_OUTAGE_SECONDS)
        self.record(faults, seconds)

        # The outage is applied last and so ends first: a new process need not wait for a server that it has never met.
        with contextlib.ExitStack() as stack:
            for fault in faults:
                stack.enter_context(fault.apply())
            self.cluster.wait(seconds)
        self.cluster.await_progress()
        self.cluster.wait(self.chance.uniform(*CALM_SECONDS))

    def choose_service_faults(self, spared: Sequence[Service]) -> list[Fault]:
        if not spared and self.chance.random() < ALL_WORKERS_CHANCE:
            return [self.kill(worker) for worker in self.cluster.workers]
        services = self.chance.sample(self.cluster.services, self.chance.randint(1, MOST_SERVICES_AT_ONCE))
        return [self.choose_fault(service, may_kill=service not in spared) for service in services]

    def choose_fault(self, service: Service, may_kill: bool) -> Fault:
        faults = [
            Fault("freeze", service.name, partial(frozen, service)),
            Fault("partition", service.name, partial(silenced, service.inbound + service.outbound)),
        ]
        if service.outbound:
            # Cut off from its peers alone, or from the coordinator alone.
            side = self.chance.choice([service.inbound, service.outbound])
            target = f"{service.name} from {'its peers' if side is service.inbound else 'the coordinator'}"
            faults.append(Fault("partial partition", target, partial(silenced, side)))
        if may_kill:
            faults.append(self.kill(service))
        return self.chance.choice(faults)

    def kill(self, service: Service) -> Fault:
        return Fault("kill", service.name, partial(killed, self.cluster, service))

    def choose_outage(self) -> Fault:
        proxy = self.cluster.storage.proxy
        if self.chance.random() < 0.5:
            return Fault("storage outage", "S3, which is silent", proxy.silent)
        return Fault("storage outage", "S3, which closes connections", proxy.broken)

    def record(self, faults: list[Fault], seconds: float) -> None:
        self.counts.update(fault.kind for fault in faults)
        descriptions = "; ".join(f"{fault.kind} of {fault.target}" for fault in faults)
        with (self.cluster.folder / "faults.log").open("a") as log:
            print(f"{time.strftime('%T', time.gmtime())} for {seconds:.1f} s: {descriptions}", file=log)
