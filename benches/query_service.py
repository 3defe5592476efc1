"""Starting `serve api` on loopback, and asking it."""

import contextlib
import http.client
import os
import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Service:
    process_id: int
    address: str
    token: str

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address, timeout=120)

    def ask(self, connection: http.client.HTTPConnection, route: str, body: bytes) -> tuple[int, bytes]:
        """The status and the answer."""
        connection.request("POST", f"/v1/{route}", body, {"Authorization": f"Bearer {self.token}"})
        response = connection.getresponse()
        return response.status, response.read()

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.process_id}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / 2**20


@contextlib.contextmanager
def serve(chessprint: str | Path, *flags: str | Path) -> Iterator[Service]:
    token = secrets.token_hex(16)
    command = [chessprint, "serve", "api", "--listen", "127.0.0.1:0", *flags]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=os.environ | {"CHESSPRINT_TOKEN": token}, stderr=log) as process,
    ):
        try:
            while not (listening := re.search(r"listens on (\S+)\n", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.05)
            yield Service(process.pid, listening[1], token)
        finally:
            process.terminate()
