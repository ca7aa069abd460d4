"""Prefect's server with our protections: `python -m tagprop_flows.prefect_server HOST PORT`."""

import sys

from .access import protect_server
from .environment import collect_garbage_less_often

if __name__ == "__main__":
    collect_garbage_less_often()
    from prefect.cli import app

    host, port = sys.argv[1:]
    protect_server(f"http://{host}:{port}/api")
    sys.argv[1:] = ["server", "start", "--host", host, "--port", port]
    app()
