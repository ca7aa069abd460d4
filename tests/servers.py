"""Real servers on loopback."""

import datetime
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import tagprop_flows  # noqa: F401 (turns Prefect's telemetry off for the servers)
from helpers import wait_until

ON_LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}  # For Dask.
NO_TEMPORARY_SERVER = {"PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false"}  # Where Prefect is not the subject.
S3_SECRET = "secret-that-must-not-leak"
NOTICE_SECRET = "token-that-must-not-leak"


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def running(command, log, env=None, cwd=None):
    """A process that is ended afterwards, with all its descendants."""
    with Path(log).open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | (env or {}),
            cwd=cwd,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def answers(url, prefix=()):
    if prefix:
        request = [sys.executable, "-c", f"import httpx; httpx.get({url!r}, trust_env=False)"]
        return not subprocess.run([*prefix, *request], capture_output=True).returncode
    with suppress(httpx.HTTPError):
        return httpx.get(url).status_code < 500
    return False


def loopback_only(folder):
    """An environment whose processes can reach no other host, and a function that lists their attempts."""
    if not shutil.which("cc"):
        pytest.skip("no C compiler on PATH")
    library, log = folder / "loopback_only.so", folder / "refused-calls"
    source = Path(__file__).with_name("loopback_only.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    log.touch()
    return {"LD_PRELOAD": str(library), "REFUSED_CALLS": str(log)}, lambda: log.read_text().splitlines()


@contextmanager
def inbox():
    """Gives an address for notices, with a secret in it, and the list of those that arrive."""
    notices = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/{NOTICE_SECRET}", notices
        finally:
            server.shutdown()


def prefect_client(home, port):
    return {"PREFECT_HOME": str(home), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}


def prefect_secret_file(environment):
    port = httpx.URL(environment["PREFECT_API_URL"]).port
    return Path(environment["PREFECT_HOME"], f"tagprop/127.0.0.1-{port}.secret")


@contextmanager
def prefect_server(home):
    """Gives the environment of its clients, which find its secret in their home."""
    [port] = free_ports(1)
    environment = prefect_client(home, port)
    command = [sys.executable, "-m", "tagprop_flows.prefect_server", "127.0.0.1", port]
    with running(command, home / "server.log", environment | {"PREFECT_UI_ENABLED": "false"}):
        wait_until(lambda: answers(f"{environment['PREFECT_API_URL']}/health"), pause=0.5)
        yield environment


def prefect_request(environment, method, path, body=None):
    """The server answers 503 while its database is busy, and its own client then asks again too."""
    url = f"{environment['PREFECT_API_URL']}/{path}"
    user, password = prefect_secret_file(environment).read_text().strip().split(":")

    def answered():
        response = httpx.request(method, url, json=body, auth=(user, password), timeout=60)
        return response.status_code != httpx.codes.SERVICE_UNAVAILABLE and response

    response = wait_until(answered, 60, 0.2).raise_for_status()
    return response.json() if response.content else None


def prefect_query(environment, kind, **filters):
    return prefect_request(environment, "POST", f"{kind}/filter", filters)


def assert_closed_to_strangers(api):
    """A Prefect server refuses a request without its secret, and lets no foreign page read or send."""
    url, foreign = f"{api}/deployments/filter", {"Origin": "https://other.example"}
    for credentials in (None, ("tagprop-generated", "a guess")):
        response = httpx.post(url, json={}, headers=foreign, auth=credentials, timeout=60)
        assert response.status_code == 401 and "access-control-allow-origin" not in response.headers
    preflight = httpx.options(url, headers=foreign | {"Access-Control-Request-Method": "POST"}, timeout=60)
    assert preflight.status_code == 400 and "access-control-allow-origin" not in preflight.headers


def dashboard_admits(dashboard, origin):
    """Whether a page of that origin gets past the origin check of a Dask dashboard's websocket."""
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Origin": origin}
    headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "c2l4dGVlbiBieXRlcyAuLg=="}
    with httpx.stream("GET", f"{dashboard}/status/ws", headers=headers, timeout=60) as response:
        return {101: True, 403: False}[response.status_code]


def self_signed(folder):
    """The files of a certificate and its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, secret = folder / "certificate.pem", folder / "key.pem"
    pem.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    secret.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
    )
    return pem, secret


@contextmanager
def dask_cluster(folder, workers=2, env=None, options=(), protocol="tcp", prefix=(), worker_options=()):
    """Started as an operator would. Gives the scheduler's address."""
    [port] = free_ports(1)
    address, dask = f"{protocol}://127.0.0.1:{port}", [*prefix, sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--protocol", protocol, *options]
    local.append("--no-dashboard")  # Each process would import Bokeh for it.
    with ExitStack() as stack:
        stack.enter_context(
            running([*dask, "scheduler", "--port", port, *local], folder / "scheduler.log", env, "/")
        )
        for number in range(workers):
            command = [*dask, "worker", address, "--nthreads", 1, *local, *worker_options]
            stack.enter_context(running(command, folder / f"worker-{number}.log", env, "/"))
        wait_until(lambda: (folder / "scheduler.log").read_text().count("Starting worker compute") >= workers)
        wait_until(lambda: "Scheduler at" in (folder / "scheduler.log").read_text())
        yield address


@contextmanager
def s3_server(folder, host="127.0.0.1", prefix=()):
    weed = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[1] / ".tools/bin")
    if weed is None:
        pytest.skip("no SeaweedFS: run `make tools`")
    identity = {
        "name": "tests",
        "actions": ["Admin"],
        "credentials": [{"accessKey": "tests", "secretKey": S3_SECRET}],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *prefix,
        weed,
        "server",
        f"-dir={folder}",
        f"-ip={host}",
        f"-ip.bind={host}",
        "-s3",
        "-s3.port.iceberg=0",
    ]
    command += [
        f"-s3.config={folder}/s3.json",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=200",
        "-volume.max=100",
    ]
    endpoint = f"http://{host}:{ports['s3.port']}"
    with running(
        command + [f"-{name}={port}" for name, port in ports.items()], folder / "weed.log", cwd=folder
    ):
        wait_until(lambda: answers(endpoint, prefix), pause=0.5)
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
