"""What is needed to start a server."""

import os
import socket
from collections.abc import Iterator

LOOPBACK = "127.0.0.1"
# SeaweedFS also takes the port this much higher than each that it is given.
PORT_OFFSET = 10_000
# Below the ports of outgoing connections, one of which could otherwise take a dead service's. Two soaks start apart.
CANDIDATE_PORTS: Iterator[int] = iter(range(11_000 + os.getpid() % 70 * 100, 20_000))


class SoakFailure(Exception):
    """The soak cannot go on."""


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """Never the same one twice."""
    return next(port for port in CANDIDATE_PORTS if is_free(port) and is_free(port + PORT_OFFSET))


def clean_environment() -> dict[str, str]:
    """Without the user's settings, credentials, collectors and proxies."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "CHESSPRINT_", "OTEL_")) and not name.lower().endswith("_proxy")
    }
