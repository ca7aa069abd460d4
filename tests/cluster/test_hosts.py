"""A run whose scheduler, driver and workers are on three hosts, with TLS, and all its files on S3."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pyarrow.parquet as pq
import pytest
from hosts import Loopback, star

from helpers import COMMAND, Collection, assert_same_scores, scores, wait_until
from servers import NO_TEMPORARY_SERVER, free_ports, running, s3_server, self_signed
from tagprop_flows.progress import STAGE_TITLES

CUT_SECONDS = 8
UPLOAD = """
import sys, s3fs
s3 = s3fs.S3FileSystem()
s3.mkdir("archive")
s3.put(sys.argv[1], "archive/images", recursive=True)
s3.put(sys.argv[2], "archive/tags.csv")
"""


@pytest.fixture(params=["loopback", "namespaces"])
def hosts(request):
    """Those of the scheduler, the driver and the workers."""
    if request.param == "loopback":
        yield [Loopback()] * 3
    elif request.config.getoption("--namespaces"):
        with star("driver", "workers") as three:
            yield three
    else:
        pytest.skip("only with --namespaces: see docs/architecture.md")


@pytest.mark.slow
def test_a_run_outlives_a_killed_worker_and_a_cut_link_with_the_same_scores(hosts, tmp_path, client):
    hub, driver, workers = hosts
    [port] = free_ports(1)
    local = Collection(tmp_path / "local", client).populate(200)
    local.run(descriptors="gist,rgb,lab", neighbours=20)
    pem, key = self_signed(tmp_path)
    (tmp_path / "s3").mkdir()
    with ExitStack() as stack:
        env = stack.enter_context(s3_server(tmp_path / "s3", hub.address, hub.prefix))
        env |= {
            "NO_PROXY": "*",
            "no_proxy": "*",
            "PREFECT_HOME": str(tmp_path / "prefect"),
        } | NO_TEMPORARY_SERVER
        env |= {"TAGPROP_TLS_CA": str(pem), "TAGPROP_TLS_CERTIFICATE": str(pem), "TAGPROP_TLS_KEY": str(key)}
        address = f"tls://{hub.address}:{port}"

        def log(name):
            return (tmp_path / f"{name}.log").read_text()

        def start(name, host, *command):
            return running([*host.prefix, *command], tmp_path / f"{name}.log", env, "/")

        def start_dask(name, host, *arguments):
            tls = ["--protocol", "tls", "--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", key]
            here = ["--host", host.address, "--dashboard-address", "127.0.0.1:0"]
            return start(name, host, sys.executable, "-m", "dask", *arguments, *tls, *here)

        def on_the_driver(*command):
            subprocess.run(
                [*driver.prefix, *map(str, command)], env=os.environ | env, check=True, timeout=120
            )

        def wait_for_stage(stage):
            wait_until(lambda: f"\n{STAGE_TITLES[stage]}\n" in log("driver") or run.poll() is not None)
            assert run.poll() is None, log("driver")

        stack.enter_context(start_dask("scheduler", hub, "scheduler", "--port", port))
        with start_dask("first", workers, "worker", address, "--nthreads", 1):
            on_the_driver(sys.executable, "-c", UPLOAD, local.images, local.table)
            flags = [
                "--tags",
                "s3://archive/tags.csv",
                "--store",
                "s3://archive/store",
                "--scheduler",
                address,
            ]
            flags += ["--descriptors", "gist,rgb,lab", "--neighbours", 20]
            run = stack.enter_context(start("driver", driver, *COMMAND, "run", "s3://archive/images", *flags))
            wait_for_stage("describe")
            second = stack.enter_context(start_dask("second", workers, "worker", address, "--nthreads", 1))
            time.sleep(1)
        wait_for_stage("neighbours")  # The first worker has been killed, so only the second can go on.
        with hub.cutting("workers", second):
            time.sleep(CUT_SECONDS)
            assert run.poll() is None and "\npublish\n" not in log("driver")
        assert run.wait(600) == 0, log("driver")
        assert log("scheduler").count(f"Register worker addr: tls://{workers.address}") == 2
        assert f"Remove worker addr: tls://{workers.address}" in log("scheduler")
        on_the_driver(*COMMAND, "verify", "--store", "s3://archive/store")
        everything = [
            "--top",
            "all",
            "--include-tagged",
            "--format",
            "parquet",
            "--out",
            tmp_path / "all.parquet",
        ]
        on_the_driver(*COMMAND, "export", "--store", "s3://archive/store", *everything)
    exported = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert_same_scores({(row["path"], row["tag"]): row["score"] for row in exported}, scores(local.store))
