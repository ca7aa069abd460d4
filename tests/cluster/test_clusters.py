"""Clusters that an operator started, and object storage."""

import os
import shutil
import subprocess
import sys

import pillow_heif
import psutil
import pytest
from distributed import Client, LocalCluster
from PIL import Image

from helpers import QUICK, assert_same_scores, cli, cli_json, scores, wait_until
from servers import ON_LOOPBACK, S3_SECRET, dask_cluster, prefect_query, running, self_signed
from tagprop import InputError, Settings
from tagprop.cluster import on_dask
from tagprop.cluster.observer import Observer
from tagprop.cluster.on_dask import DaskCluster
from tagprop.errors import RunError
from tagprop.jobs.opening import open_run
from tagprop.jobs.pipeline import STAGES, run_stages
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.files.locations import Location

pytestmark = pytest.mark.slow

OTHER_CODE = (
    "import tagprop.cluster.on_dask as m; m.tagprop.__version__ = '0.0.1'; m._on_worker = lambda: None"
)
WITHOUT_TAGPROP = "import sys; sys.modules['tagprop'] = None"


def hiding(folder):
    """A command prefix under which the folder looks empty."""
    prefix = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("hiding a folder from the workers needs root on Linux")
    return prefix


def test_the_whole_flow_with_only_s3_in_common(
    collection, bucket, s3, prefect_api, tmp_path, tmp_path_factory
):
    collection.run(descriptors="gist,harris-sift")
    for path in [*collection.images.iterdir(), collection.table]:
        (bucket / path.relative_to(tmp_path).as_posix()).write(path.read_bytes())
    store, logs = ("--store", bucket / "store"), tmp_path_factory.mktemp("logs")
    with dask_cluster(logs, env=s3, prefix=hiding(tmp_path)) as address:
        flags = ["--tags", bucket / "tags.csv", *store, "--scheduler", address, "--neighbours", 10]
        result = cli(
            "run",
            bucket / "images",
            *flags,
            "--descriptors",
            "gist,harris-sift",
            env=prefect_api,
            cwd=tmp_path,
        )
        assert_same_scores(scores(bucket / "store"), scores(collection.store))
        (bucket / "images/009.jpg").remove()
        (bucket / "images/new [1].jpg").write((collection.images / "019.jpg").read_bytes() + b"\0")
        cli("run", *store, "--scheduler", address, env=prefect_api | {"TAGPROP_GRACE_HOURS": "0"})
        with Client(address, set_as_default=False) as client:
            spans = client.run_on_scheduler(
                lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
            )
        assert {(name,) for name in STAGES} <= set(spans)
    last = cli_json("status", *store)["last_run"]
    assert (last["read"], last["described"], last["changes"]["deleted"]) == (1, 1, 1)
    assert "whole" in cli("verify", *store).stdout and cli_json("annotate", bucket / "images/019.jpg", *store)
    cli("export", *store, "--format", "csv", "--top", 5, "--out", bucket / "out.csv")
    assert b"new [1].jpg" in (bucket / "out.csv").read()
    seen = [result.stdout, result.stderr, *(path.read_text() for path in logs.iterdir())]
    seen += [str(prefect_query(prefect_api, kind)) for kind in ("flow_runs", "logs", "artifacts")]
    seen += [
        str(data)
        for data in bucket.filesystem.cat(f"{bucket}/store", recursive=True, on_error="omit").values()
    ]
    assert not any(S3_SECRET in text for text in seen)
    assert "Error:" in cli("status", *store, status=1, env={"AWS_SECRET_ACCESS_KEY": "wrong"}).stderr


@pytest.mark.parametrize("hidden", ["images", "store"])
def test_workers_that_cannot_reach_the_files_are_named(collection, tmp_path, hidden):
    collection.store.mkdir()
    collection.client = None
    with (
        dask_cluster(tmp_path, 1, prefix=hiding(tmp_path / hidden)) as address,
        pytest.raises(InputError, match=f"cannot reach the {hidden}"),
    ):
        collection.run(scheduler=address)


def test_a_worker_with_another_version_is_named(collection, tmp_path):
    preload = ["--preload", "import tagprop; tagprop.__version__ = '0.0.1'"]
    collection.client = None
    with (
        dask_cluster(tmp_path, 1, worker_options=preload) as address,
        pytest.raises(InputError, match=r"version 0\.0\.1"),
    ):
        collection.run(scheduler=address)


def test_a_cluster_without_workers_fails_after_the_wait(collection, tmp_path):
    collection.client = None
    with dask_cluster(tmp_path, 0) as address, pytest.raises(RunError, match="no workers for 1 seconds"):
        collection.run(scheduler=address, worker_wait=1)
    with pytest.raises(RunError, match="Cannot reach the Dask scheduler"):
        collection.run(scheduler=address, worker_wait=1)


def test_a_cluster_that_scales_from_zero_gets_its_workers_whenever_they_are_needed(collection, tmp_path):
    collection.run(store=tmp_path / "local")
    with (
        LocalCluster(n_workers=0, threads_per_worker=1, **ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.adapt(minimum=0, maximum=2, interval="200ms", wait_count=5)

        def after_a_lull(name, work):
            if name in ("describe", "train"):
                wait_until(lambda: not client.nthreads())
            return work()

        given = {"images": collection.images, "tags": collection.table, "store": collection.store}
        with open_run(Settings(**given, **QUICK), Observer(), client) as context:
            run_stages(context, after_a_lull)
    assert_same_scores(scores(collection.store), scores(tmp_path / "local"))


def test_a_worker_with_another_version_does_no_task_if_it_joins_later(tmp_path):
    preload = ["--preload", "import tagprop; tagprop.__version__ = '0.0.1'"]
    with (
        dask_cluster(tmp_path, 1, worker_options=preload) as address,
        Client(address, set_as_default=False) as client,
        pytest.raises(InputError, match=r"version 0\.0\.1"),
    ):
        DaskCluster(client, Observer(), 60).map("absolute", abs, [-1])


def test_a_worker_that_joins_later_must_reach_the_files_and_have_our_version(tmp_path):
    (share := tmp_path / "share").mkdir()
    (share / "marker").touch()
    with dask_cluster(tmp_path, 1) as address, Client(address, set_as_default=False) as client:
        cluster = DaskCluster(client, Observer(), 120)
        cluster.check_reach("the store", Location(str(share / "marker")))
        assert cluster.map("absolute", abs, [-1]) == [1]
        worker = [sys.executable, "-m", "dask", "worker", address, "--host", "127.0.0.1", "--no-dashboard"]
        worker += ["--dashboard-address", "127.0.0.1:0", "--nthreads", 1]
        for command, message in (
            ([*hiding(share), *worker], "cannot reach the store"),
            ([*worker, "--preload", OTHER_CODE], r"has TagProp version 0\.0\.1"),
        ):
            client.retire_workers(list(client.nthreads()), close_workers=True)
            with running(command, tmp_path / "late.log", cwd="/"), pytest.raises(InputError, match=message):
                cluster.map("absolute", abs, [-1])


def test_a_scheduler_without_tagprop_is_named(collection, tmp_path):
    collection.client = None
    with dask_cluster(tmp_path, 1) as address:
        with Client(address, set_as_default=False) as client:
            client.run_on_scheduler(exec, WITHOUT_TAGPROP, {})
        with pytest.raises(InputError, match="scheduler has TagProp version none"):
            collection.run(scheduler=address)


def test_a_decoder_that_only_the_workers_gain_has_the_skipped_files_tried_again(collection, tmp_path):
    pillow_heif.from_pillow(Image.open(collection.images / "000.jpg")).save(collection.images / "phone.heic")
    collection.client, without = None, ["--preload", "import sys; sys.modules['pillow_heif'] = None"]
    for options, n_skipped in ((without, 1), ([], 0)):
        with dask_cluster(tmp_path, 1, worker_options=options) as address:
            collection.run(scheduler=address)
        assert len(collection.stored.status()["skipped"]) == n_skipped


def test_a_worker_that_leaves_while_its_cores_are_counted_is_passed_over(tmp_path, monkeypatch):
    with (
        dask_cluster(tmp_path, 2, worker_options=["--resources", "GPU=1"]) as address,
        Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        leaving = min(client.run(os.getpid).values())
        monkeypatch.setattr(on_dask, "_cores", lambda: os._exit(0) if os.getpid() == leaving else 8)
        assert DaskCluster(client, Observer(), 60).for_encoders().n_decoders == 3


def test_a_result_that_died_with_the_last_worker_is_not_awaited_for_ever(tmp_path):
    with (
        dask_cluster(tmp_path, 1, worker_options=["--no-nanny"]) as address,
        Client(address, set_as_default=False) as client,
    ):
        cluster = DaskCluster(client, Observer(), 1)
        futures = cluster.submit("process", lambda _: os.getpid(), [None])
        psutil.Process(*cluster.results(futures)).kill()
        with pytest.raises(RunError, match="no workers for 1 seconds"):
            cluster._gather(futures, keep_killed=False)


def test_a_finished_piece_needs_no_worker(tmp_path):
    artifact = ArtifactFolder(Location(str(tmp_path / "piece")))
    artifact.output(0).finish("kept")
    with dask_cluster(tmp_path, 0) as address, Client(address, set_as_default=False) as client:
        assert DaskCluster(client, Observer(), 1).fill("nothing", artifact, 1, repr) == ["kept"]


def test_tls(collection, tmp_path):
    pem, secret = self_signed(tmp_path)
    collection.client = None
    with dask_cluster(
        tmp_path, 1, options=["--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", secret], protocol="tls"
    ) as address:
        with pytest.raises(InputError, match="scheduler address"):
            collection.run(scheduler=address, worker_wait=2)
        assert (
            collection.run(scheduler=address, tls_ca=pem, tls_certificate=pem, tls_key=secret)["described"]
            == 60
        )
