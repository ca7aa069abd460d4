"""Joining a scheduler."""

import gc

import pytest
from distributed import Client

from tagprop import InputError, Settings
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer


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
