"""The bytes and requests that cross the network for each image, with the store on S3.

It needs a bucket named `benchmarks` on the plain HTTP server of AWS_ENDPOINT_URL. Every connection goes
through a relay on loopback that counts. The vectors and the tag table are local files, and are not counted.
"""

import os
import re
import socket
import subprocess
import sys
import threading
import uuid
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distributed import LocalCluster

from tagprop.store.files.locations import Location

from . import mixed, nights

N_IMAGES, N_WORKERS, HOST = 50_000, 2, "127.0.0.1"
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


class Meter:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def relay(self, name: str, url: str) -> str:
        """Another address for a server."""
        target, listener = urlsplit(url), socket.create_server((HOST, 0))

        def accept() -> None:
            while near := listener.accept()[0]:
                with suppress(OSError):
                    far = socket.create_connection((target.hostname, target.port))
                    _in_background(self._pass_on, f"bytes_to_{name}", near, far)
                    _in_background(self._pass_on, f"bytes_from_{name}", far, near)

        _in_background(accept)
        return f"{target.scheme}://{HOST}:{listener.getsockname()[1]}"

    def _pass_on(self, name: str, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 20):
                with self._lock:
                    self.counts[name] += len(data)
                    # A client waits for each answer, so a request always starts what is read.
                    self.counts["requests"] += bool(_REQUEST.match(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _in_background(work: Any, *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def measure(folder: Path) -> dict[str, Any]:
    meter, store = Meter(), f"s3://benchmarks/{uuid.uuid4().hex}"
    collection, figures = mixed.Collection(folder / "traffic", nights.LENGTH), {}
    environment = os.environ | {"AWS_ENDPOINT_URL": meter.relay("s3", os.environ["AWS_ENDPOINT_URL"])}
    with ExitStack() as stack:
        stack.callback(Location(store).remove)
        cluster = stack.enter_context(LocalCluster(n_workers=0, host=HOST, dashboard_address=f"{HOST}:0"))
        scheduler = meter.relay("dask", cluster.scheduler_address)
        for _ in range(N_WORKERS):
            stack.callback(_start_worker(meter, scheduler, environment).kill)
        cluster.wait_for_workers(N_WORKERS)
        command = [sys.executable, "-m", "tagprop_flows.cli", "run", *collection.flags, "--store", store]
        command += ["--variant", "sigma-kernel", "--scheduler", scheduler]
        changes = {"first": (N_IMAGES, mixed.TAGGED_SHARE), "1 % more, untagged": (N_IMAGES // 100, 0)}
        for name, (n_new, tagged_share) in changes.items():
            collection.add(n_new, tagged_share)
            collection.save()
            before = meter.counts.copy()
            subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)
            figures[name] = {kind: count / n_new for kind, count in (meter.counts - before).items()}
    return figures


def _start_worker(meter: Meter, scheduler: str, environment: dict[str, str]) -> subprocess.Popen[bytes]:
    with socket.create_server((HOST, 0)) as free:
        address = f"tcp://{HOST}:{free.getsockname()[1]}"
    flags = ["--no-nanny", "--nthreads", "1", "--memory-limit", f"{nights.WORKER_GB}GB"]
    flags += ["--listen-address", address, "--contact-address", meter.relay("dask", address)]
    flags += ["--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    command = [sys.executable, "-m", "dask", "worker", scheduler, *flags]
    return subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
