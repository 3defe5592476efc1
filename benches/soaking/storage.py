"""An S3 server of the soak's own, which chessprint reaches only through a proxy."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .processes import LOOPBACK, SoakFailure, free_port
from .proxy import Proxy

BUCKET = "soak"
REGION = "us-east-1"
KEY = "soak"


@dataclass
class Storage:
    proxy: Proxy
    base_environment: dict[str, str]

    def url(self, prefix: str) -> str:
        return f"s3://{BUCKET}/{prefix}"

    def environment(self) -> dict[str, str]:
        return self.base_environment | {
            "AWS_ENDPOINT_URL": f"http://{self.proxy.address}",
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
        }

    def read(self, key: str) -> bytes:
        return self.request(f"{BUCKET}/{key}")

    def contains(self, key: str) -> bool:
        try:
            self.read(key)
        except SoakFailure:
            return False
        return True

    def create_bucket(self) -> None:
        """Waits for the server to start."""
        self.request(BUCKET, "--request", "PUT", "--retry", "60", "--retry-delay", "1", "--retry-all-errors")

    def request(self, path: str, *options: str) -> bytes:
        url = f"http://{LOOPBACK}:{self.proxy.target_port}/{path}"
        signing = ["--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", f"{KEY}:{KEY}"]
        command = ["curl", "--silent", "--fail", *signing, *options, url]
        process = subprocess.run(command, env=self.base_environment, stdout=subprocess.PIPE)
        if process.returncode != 0:
            raise SoakFailure(f"curl exited with {process.returncode} for {url}")
        return process.stdout


def find_seaweedfs() -> str:
    """The one on PATH, or else the one that .ci/s3 uses, which is installed if need be."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "chessprint" / "seaweedfs"
    if program := shutil.which("weed") or shutil.which("weed", path=prefix / "bin"):
        return program
    if not shutil.which("micromamba"):
        raise SoakFailure("install SeaweedFS, or micromamba to have that done")
    options = ["--quiet", "--yes", "--prefix", str(prefix), "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", *options, "seaweedfs"], check=True)
    return str(prefix / "bin" / "weed")


def server_command(objects: Path, port: int) -> list[str]:
    command = [find_seaweedfs(), "server", f"-dir={objects}", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    command += ["-s3", f"-s3.port={port}", "-s3.port.iceberg=0"]
    return command + [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]


@contextlib.contextmanager
def running_storage(folder: Path, environment: dict[str, str]) -> Iterator[Storage]:
    objects = folder / "objects"
    objects.mkdir()
    port = free_port()
    # A killed process leaves its copy of the dataset behind.
    storage = Storage(Proxy(LOOPBACK, free_port(), port), environment | {"TMPDIR": str(folder)})
    command = server_command(objects, port)
    with (
        contextlib.closing(storage.proxy),
        (folder / "s3.log").open("wb") as log,
        subprocess.Popen(command, env=storage.environment(), stdout=log, stderr=log) as server,
    ):
        try:
            storage.create_bucket()
            yield storage
        finally:
            server.kill()
