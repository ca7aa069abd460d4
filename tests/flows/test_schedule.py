import json
import time
from pathlib import Path

import psutil
import pytest

from helpers import COMMAND, cli, wait_until
from servers import (
    answers,
    dask_cluster,
    free_ports,
    inbox,
    loopback_only,
    prefect_client,
    prefect_query,
    prefect_request,
    running,
)


def write_config(collection, tail="", **settings):
    collection.save_table()
    values = {
        "images": "images",
        "tags": "tags.csv",
        "store": "store",
        "descriptors": "gist,rgb",
        "neighbours": 10,
        **settings,
    }
    config = collection.folder / "nightly.toml"
    config.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items()) + tail)
    return config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs a schedule"),
        ({"cron": "at two"}, "not a cron line"),
        ({"cron": "0 2 * * *", "timezone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
    ],
)
@pytest.mark.slow
def test_a_bad_schedule_is_named(collection, settings, message):
    assert message in cli("schedule", "--config", write_config(collection, **settings), status=2).stderr


@pytest.mark.slow
def test_a_schedule_fires_on_its_own_server_and_picks_up_new_images(collection, tmp_path):
    [port] = free_ports(1)
    config = write_config(collection, cron="* * * * *", timezone="Europe/Paris", prefect_port=port, workers=1)
    server = prefect_client(tmp_path / "home", port)

    def finished_runs():
        return (
            [run for run in collection.stored.status()["runs"] if run["version"]]
            if (collection.store / "report.html").exists()
            else []
        )

    environment, refused = loopback_only(tmp_path)
    environment["PREFECT_HOME"] = str(tmp_path / "home")
    with running([*COMMAND, "schedule", "--config", config], tmp_path / "log", environment) as process:
        wait_until(finished_runs, pause=1)
        collection.populate(10, first=100).save_table()
        wait_until(
            lambda: collection.stored.status()["images"] == 70 and finished_runs()[-1]["described"] == 10,
            pause=1,
        )
        [deployment] = prefect_query(server, "deployments")
        assert deployment["schedules"][0]["schedule"]["timezone"] == "Europe/Paris"
        process.terminate()
        process.wait(60)
        wait_until(lambda: not answers(server["PREFECT_API_URL"]), 30)
    assert not refused()


@pytest.mark.slow
def test_runs_never_overlap_and_cancelling_stops_the_dask_work(collection, prefect_api, tmp_path):
    calls = tmp_path / "calls"
    calls.touch()
    environment = prefect_api | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "CALLS_FILE": str(calls),
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    slow = '[functions.slow]\nfunction = "own_descriptors:slow"\nversion = "1"\ndistance = "l2"\n'

    def ask_for(state_type, path):
        return prefect_request(prefect_api, "POST", path, {"state": {"type": state_type}})

    def start():
        return ask_for("SCHEDULED", f"deployments/{deployment['id']}/create_flow_run")["id"]

    def state(run):
        return prefect_request(prefect_api, "GET", f"flow_runs/{run}")["state_type"]

    with dask_cluster(tmp_path, 1, env=environment) as address:
        config = write_config(
            collection.populate(140, first=60), slow, cron="0 0 29 2 *", scheduler=address, block_size=200
        )
        with running([*COMMAND, "schedule", "--config", config], tmp_path / "log", environment):
            [deployment] = wait_until(lambda: prefect_query(prefect_api, "deployments"), pause=0.5)
            first = start()
            wait_until(lambda: calls.stat().st_size > 3)
            second = start()
            wait_until(lambda: state(second) == "CANCELLED", 60, 0.5)
            ask_for("CANCELLING", f"flow_runs/{first}/set_state")
            wait_until(lambda: state(first) == "CANCELLED", 90, 0.5)
            wait_until(lambda: not (collection.store / "lock").exists(), 40)
            time.sleep(2)
            stopped_at = calls.stat().st_size
            time.sleep(2)
            assert calls.stat().st_size == stopped_at < 200
    assert not (collection.store / "versions").exists()


@pytest.mark.slow
def test_a_schedule_goes_on_after_a_reboot_and_its_bad_nights_are_heard_of(collection, tmp_path):
    [port], calls = free_ports(1), tmp_path / "calls"
    server = prefect_client(tmp_path / "home", port)
    environment = {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[1]), "CALLS_FILE": str(calls)}
    slow = '[functions.slow]\nfunction = "own_descriptors:slow"\nversion = "1"\ndistance = "l2"\n'
    collection.run()

    def schedule():
        return running([*COMMAND, "schedule", "--config", config], tmp_path / "log", environment)

    def start_a_run():
        wait_until(lambda: "Serving" in (tmp_path / "log").read_text())
        [deployment] = wait_until(lambda: prefect_query(server, "deployments"), pause=0.5)
        path = f"deployments/{deployment['id']}"
        prefect_request(server, "POST", f"{path}/create_flow_run", {"state": {"type": "SCHEDULED"}})
        return path

    def wait_for_work():
        calls.write_text("")
        wait_until(lambda: calls.stat().st_size > 3)

    with inbox() as (address, notices):
        settings = {"cron": "0 0 29 2 *", "prefect_port": port, "workers": 1, "notify": address}
        config = write_config(collection, slow, **settings)
        with schedule():  # Leaving it kills every process at once, as a power cut would.
            deployment = start_a_run()
            wait_for_work()
            # As release 0.1.0 left it: a limit on the server, whose one slot the dead run holds.
            limit = {"concurrency_limit": 1, "concurrency_options": {"collision_strategy": "CANCEL_NEW"}}
            prefect_request(server, "PATCH", deployment, limit)
            [taken] = prefect_query(server, "v2/concurrency_limits")
            prefect_request(server, "PATCH", f"v2/concurrency_limits/{taken['id']}", {"active_slots": 1})
        wait_until(lambda: collection.stored.health()["state"] == "failed")
        collection.images.rename(tmp_path / "unmounted")
        with schedule():
            wait_until(lambda: "Serving" in (tmp_path / "log").read_text())
            wait_until(lambda: not prefect_query(server, "v2/concurrency_limits"), 60, 0.5)
            (tmp_path / "unmounted").rename(collection.images)
            start_a_run()
            wait_for_work()
            [lease] = collection.store.glob("lock/*/lease.json")
            psutil.Process(json.loads(lease.read_text())["pid"]).kill()
            wait_until(lambda: notices)
            text = config.read_text()
            config.write_text("not TOML")
            start_a_run()
            wait_until(lambda: len(notices) == 2)
            config.write_text(text.removesuffix(slow))
            start_a_run()
            wait_until(lambda: len(notices) == 3)
    assert [notice["type"] for notice in notices] == ["failure", "failure", "success"]
    assert "killed" in notices[0]["message"] and "not valid TOML" in notices[1]["message"]
    runs = [run["outcome"] for run in collection.stored.status()["runs"]]
    assert runs == ["published", "killed", "killed", "failed", "unchanged"]
