"""The ways in which the probe asks whichever TagProp is imported, and reads the answers as plain data."""

import csv
import hashlib
import io
import json
import os
import socket
import threading
import time
from contextlib import suppress
from functools import cache

import httpx
import pyarrow.parquet as pq
from PIL import Image
from typer.testing import CliRunner

from tagprop_flows.cli import app

TOKEN = "a-token-for-the-probe"
# An export as the releases made it by default. A flag that is given again later overrules these.
EXPORT = ("export", "--top", 5, "--min-precision", 0)


def command(*arguments):
    """A command's standard output. A failure is an answer too, so that it hides no other difference."""
    result = CliRunner().invoke(app, list(map(str, arguments)))
    return result.stdout if result.exit_code == 0 else f"FAILED: {result.exception!r} {result.output}"


def must(*arguments):
    output = command(*arguments)
    assert not output.startswith("FAILED"), output
    return output


def parsed(parse, output):
    return output if output.startswith("FAILED") else parse(output)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def csv_table(text):
    def cell(value):
        with suppress(ValueError):
            return float(value)
        return value

    reader = csv.DictReader(io.StringIO(text))
    rows = [{name: cell(value) for name, value in row.items()} for row in reader]
    return {"columns": {name: index for index, name in enumerate(reader.fieldnames or [])}, "rows": rows}


def parquet_table(file):
    table = pq.read_table(file)
    return {"columns": {field.name: str(field.type) for field in table.schema}, "rows": table.to_pylist()}


def sha256_of(collection, name):
    """A store of vectors alone knows an image by its path."""
    images = collection / "images"
    data = name.encode() if collection.name == "vectors" else next(images.rglob(name)).read_bytes()
    return hashlib.sha256(data).hexdigest()


@cache
def web(store):
    """A client of `tagprop ui`, which serves from a thread until the probe ends."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = ["ui", "--store", str(store), "--host", "127.0.0.1", "--port", str(port)]
    os.environ["TAGPROP_UI_TOKEN"] = TOKEN
    server = threading.Thread(target=app, args=[arguments], daemon=True)
    server.start()
    # The server drops a connection after an error or a pause, which would fail the next request on it.
    headers = {"Authorization": f"Bearer {TOKEN}", "Connection": "close"}
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=300, trust_env=False)
    while server.is_alive():
        with suppress(httpx.ConnectError):
            client.get("/static/site.css")
            return client
        time.sleep(0.05)
    raise RuntimeError(f"`tagprop ui` cannot serve {store}.")


def reply_of(response):
    kind = response.headers.get("content-type", "").partition(";")[0]
    found = {"status": response.status_code, "type": kind}
    if kind == "application/json":
        # An error's wording may change.
        body = response.json()
        found["body"] = body if response.is_success else {key: type(body[key]).__name__ for key in body}
    elif kind == "image/jpeg":
        found["size"] = Image.open(io.BytesIO(response.content)).size
    return found
