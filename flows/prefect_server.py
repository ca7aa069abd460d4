"""Prefect's server with our protections: `python -m tagprop_flows.prefect_server HOST PORT`."""

import sys

from prefect.cli import app

from .access import protect_server

if __name__ == "__main__":
    host, port = sys.argv[1:]
    protect_server(f"http://{host}:{port}/api")
    sys.argv[1:] = ["server", "start", "--host", host, "--port", port]
    app()
