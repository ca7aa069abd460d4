"""Hosts as network namespaces, which are wired only to each other, and a stand-in for them on loopback."""

import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @property
    def prefix(self):
        """What runs a command there."""
        return ["ip", "netns", "exec", self.namespace]

    def ip(self, command):
        subprocess.run(["ip", "-netns", self.namespace, *command.split()], check=True)

    @contextmanager
    def cutting(self, link, process):
        self.ip(f"link set {link} down")
        yield
        self.ip(f"link set {link} up")


class Loopback:
    address = "127.0.0.1"
    prefix = ()

    @contextmanager
    def cutting(self, link, process):
        """To its peers, a stopped process is as silent as one behind a cut link."""
        members = [process, *process.children(recursive=True)]
        for member in members:
            member.suspend()
        yield
        for member in members:
            member.resume()


@contextmanager
def star(*names):
    """A hub, and for each name a host with a link to it. In the hub, that link has the name."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("network namespaces need root and iproute2")
    addresses = ["10.213.0.1", *(f"10.213.{number}.2" for number, _ in enumerate(names, 1))]
    hub, *others = hosts = [Host(f"tagprop-{uuid.uuid4().hex[:8]}", address) for address in addresses]
    with ExitStack() as stack:
        for host in hosts:
            if (
                refusal := subprocess.run(["ip", "netns", "add", host.namespace], capture_output=True)
            ).returncode:
                pytest.skip(f"no network namespaces here: {refusal.stderr.decode().strip()}")
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.namespace], check=True)
            host.ip("link set lo up")
        hub.ip(f"address add {hub.address}/32 dev lo")
        for name, host in zip(names, others, strict=True):
            gateway = host.address.removesuffix("2") + "1"
            hub.ip(f"link add {name} type veth peer name uplink netns {host.namespace}")
            for end, link, address in ((hub, name, gateway), (host, "uplink", host.address)):
                end.ip(f"address add {address}/24 dev {link}")
                end.ip(f"link set {link} up")
            host.ip(f"route add {hub.address}/32 via {gateway}")
        yield hosts
