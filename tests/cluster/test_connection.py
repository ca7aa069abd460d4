"""Joining a scheduler."""

import gc
import os
import signal

import dask
import psutil
import pytest
from distributed import Client

from helpers import wait_until
from tagprop import InputError, Settings
from tagprop.cluster.connection import connect, start_local
from tagprop.cluster.observer import Observer
from tagprop.cluster.on_dask import DaskCluster


@pytest.mark.parametrize("address", ["tls://127.0.0.1:1", "nonsense://127.0.0.1:1"])
def test_a_refused_address_leaves_no_open_client(address):
    with (
        pytest.raises(InputError, match="scheduler address") as refusal,
        connect(Settings(scheduler=address), Observer(), 1),
    ):
        pass
    # The error's traceback keeps the client from being collected.
    clients = [found for found in gc.get_objects() if issubclass(type(found), Client)]
    assert address in str(refusal.value)
    assert {client.status for client in clients if client._start_arg == address} == {"closed"}


def test_a_local_worker_comes_back_however_long_it_is_away():
    """With this setting, Dask would give the worker up before it could start again."""
    settings = Settings(workers=1, dashboard="127.0.0.1:0")
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}),
        start_local(settings, 1, []) as client,
    ):
        cluster = DaskCluster(client, Observer(), 60)
        [first] = cluster.on_every_worker(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(first))
        assert cluster.map("process", lambda _: os.getpid(), [None]) != [first]
