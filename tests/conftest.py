import copy
import logging
import os
import shutil
import tempfile
import uuid
from pathlib import Path

# Models that an earlier run converted could hide a change to the graphs. This run's processes share theirs.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CONVERTED_MODELS = tempfile.TemporaryDirectory()
    os.environ["HF_ASSETS_CACHE"] = _CONVERTED_MODELS.name
_USER_STATE = tempfile.TemporaryDirectory()  # The sessions of the tests' pages stay out of the user's home.
os.environ["XDG_STATE_HOME"] = _USER_STATE.name

# Several test processes share the cores, each with a cluster. Threads that spin and timers that tick would
# take half of that. The libraries read these when they are imported, here and in every process that we start.
os.environ.update(
    OMP_NUM_THREADS="1",
    PYTHONDONTWRITEBYTECODE="",  # Or each of the many processes would compile our source again.
    OPENBLAS_NUM_THREADS="1",
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL="1s",
    DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL="10s",
    DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL="1s",
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False",
)

import dask
import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings

from helpers import Collection, InProcessClient
from servers import ON_LOOPBACK, prefect_server, s3_server
from tagprop.cluster.connection import KEEP_LOST_WORKERS
from tagprop.cluster.worker_setup import set_up_worker
from tagprop.store.files.locations import Location

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


_SERVERS = {"prefect_api", "s3"}
# These start first, so that no process is left alone with one of them at the end.
_LONGEST = {"test_corel", "test_few_tags_floors", "test_install", "test_released_versions", "test_schedule"}


def pytest_addoption(parser):
    parser.addoption("--firefox", metavar="PATH", help="Test the pages in this Firefox, and not in Chromium.")
    parser.addoption("--namespaces", action="store_true", help="Also test on three network namespaces.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server, or a store of their module's, run in one process, which starts it once."""
    items.sort(key=lambda item: item.path.stem not in _LONGEST)
    for item in items:
        definitions = [found[-1] for found in item._fixtureinfo.name2fixturedefs.values()]
        if _SERVERS & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("servers"))
        elif "dask_client" in item.fixturenames and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group("dask"))
        elif any(definition.scope == "module" for definition in definitions):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("TAGPROP_SHARED", Path(__file__).parents[2] / "shared")).resolve() / "data"
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}: set TAGPROP_SHARED")
    return folder


@pytest.fixture(scope="session")
def client():
    """Runs tasks in the test's own process. They are pickled all the same."""
    set_up_worker()
    return InProcessClient()


@pytest.fixture(scope="session")
def dask_client():
    """For tests of faults, of what workers hold, and of the cluster itself."""
    with (
        dask.config.set(KEEP_LOST_WORKERS),
        LocalCluster(
            n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **ON_LOOPBACK
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def collection(tmp_path, client):
    """Sixty synthetic images, described by two quick descriptors."""
    return Collection(tmp_path, client).populate(60)


@pytest.fixture
def things(begun, tmp_path):
    """The collection `begun` of the test's module, with a copy of its store that the test may change."""
    things = copy.copy(begun)
    things.store = shutil.copytree(begun.store, tmp_path / "store")
    return things


@pytest.fixture
def register():
    """Add an entry to a registry for one test."""
    added = []

    def add(registry, entry):
        added.append((registry, registry.register(entry).name))

    yield add
    for registry, name in added:
        del registry[name]


@pytest.fixture(scope="session")
def finished(tmp_path_factory, client):
    """A run with all 15 descriptors, trained block by block. Tests must leave it as it is."""
    collection = Collection(tmp_path_factory.mktemp("finished"), client).populate(150)
    (collection.images / "broken.jpg").write_bytes(b"not a picture")
    collection.run(descriptors="paper", neighbours=40, block_size=32, working_size=96)
    return collection


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One real server for all the flows, which spares each the start of a temporary one."""
    with prefect_server(tmp_path_factory.mktemp("prefect")) as api:
        yield api


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


# Playwright keeps an event loop running while it is open, so it must not outlive a module.
@pytest.fixture(scope="module")
def browser(request):
    from playwright.sync_api import sync_playwright

    if firefox := request.config.getoption("firefox"):
        with sync_playwright() as playwright:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        return
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    context, errors = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert not errors


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    location = Location(f"s3://test-{uuid.uuid4().hex[:8]}")
    location.filesystem.mkdir(location.url)
    return location
