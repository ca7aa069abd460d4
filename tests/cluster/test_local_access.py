"""Who can use the cluster that a run starts."""

import os
import ssl

import pytest
from distributed.comm import connect

from servers import dashboard_admits
from tagprop import Settings
from tagprop.cluster.connection import start_local
from tagprop.cluster.dashboard import dashboard_hosts


@pytest.mark.slow
def test_a_local_cluster_admits_no_client_without_its_key_and_no_foreign_page():
    with start_local(Settings(workers=1, dashboard="127.0.0.1:0"), 1, []) as client:
        assert client.submit(abs, -3).result() == 3
        [worker] = client.scheduler_info()["workers"].values()
        for port in client.scheduler_info()["services"]["dashboard"], worker["services"]["dashboard"]:
            dashboard = f"http://127.0.0.1:{port}"
            assert dashboard_admits(dashboard, dashboard)
            assert dashboard_admits(dashboard, f"http://localhost:{port}")
            for origin in "https://other.example", f"http://localhost.other.example:{port}", "null":
                assert not dashboard_admits(dashboard, origin)
        for address in client.scheduler.address, *client.scheduler_info()["workers"]:
            with pytest.raises(OSError):
                client.sync(connect, address.replace("tls:", "tcp:"), timeout=1)
            keyless = ssl.create_default_context()
            keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
            with pytest.raises(OSError):
                client.sync(connect, address, timeout=1, ssl_context=keyless)
    assert "BOKEH_ALLOW_WS_ORIGIN" not in os.environ


@pytest.mark.parametrize("address", [":8787", "0.0.0.0:8787"])
def test_a_dashboard_on_every_interface_admits_this_machines_names(address):
    hosts = dashboard_hosts(address)
    assert os.uname().nodename.lower() in hosts and not {"", "*", "0.0.0.0"} & set(hosts)
