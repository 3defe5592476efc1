"""A TCP proxy on loopback, which can go silent or break its connections."""

import contextlib
import socket
import threading
from collections.abc import Iterator

from .processes import LOOPBACK

CHUNK_BYTES = 1 << 18


class Proxy:
    """Listens at `host:port`, and forwards to `target_port` on loopback."""

    def __init__(self, host: str, port: int, target_port: int) -> None:
        self.address = f"{host}:{port}"
        self.target_port = target_port
        self.listener = socket.create_server((host, port))
        self.is_flowing = threading.Event()
        self.is_flowing.set()
        self.is_breaking = False
        self.clients: set[socket.socket] = set()
        threading.Thread(target=self.accept_clients, daemon=True).start()

    @contextlib.contextmanager
    def silent(self) -> Iterator[None]:
        """Holds all bytes back, as a network that drops packets does. They arrive late if the connection lasts."""
        self.is_flowing.clear()
        try:
            yield
        finally:
            self.is_flowing.set()

    @contextlib.contextmanager
    def broken(self) -> Iterator[None]:
        """Closes every connection, and each new one."""
        self.is_breaking = True
        for client in self.clients.copy():
            shut_down(client)
        try:
            yield
        finally:
            self.is_breaking = False

    def close(self) -> None:
        shut_down(self.listener)
        self.listener.close()

    def accept_clients(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve, args=[client], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        self.clients.add(client)
        with client, contextlib.suppress(OSError):
            self.is_flowing.wait()
            if not self.is_breaking:
                self.connect(client)
        self.clients.discard(client)

    def connect(self, client: socket.socket) -> None:
        """Forwards both ways until either side closes."""
        with socket.create_connection((LOOPBACK, self.target_port)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self.forward, args=[server, client], daemon=True)
            answers.start()
            self.forward(client, server)
            answers.join()

    def forward(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                self.is_flowing.wait()
                target.sendall(chunk)
        # A silent network does not pass on a close either.
        self.is_flowing.wait()
        shut_down(source)
        shut_down(target)


def shut_down(connection: socket.socket) -> None:
    """Unlike `close`, this wakes a thread that is blocked on the socket."""
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
