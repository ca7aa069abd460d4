"""Every run leaves a record, and a bad one is heard of."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

import tagprop
from helpers import cli, cli_json, ending
from servers import NOTICE_SECRET, free_ports, inbox, prefect_query
from tagprop import InputError, Settings
from tagprop.jobs import exports
from tagprop.jobs.watch import after_crash, watched
from tagprop.store import history
from tagprop.store.lock import Lock, LockedError
from tagprop.store.root import now


def gauges(text):
    families = text_string_to_metric_families(text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def outcomes(collection):
    return [run["outcome"] for run in collection.stored.status()["runs"]]


def test_a_refused_run_is_recorded_and_told_and_so_is_the_recovery_but_no_other(collection, tmp_path):
    away, metrics = tmp_path / "unmounted", tmp_path / "metrics/tagprop.prom"
    with inbox() as (address, notices):
        watch = {"notify": address, "metrics_file": metrics}
        collection.run(**watch)
        assert not notices and collection.stored.health()["state"] == "healthy"
        well = gauges(metrics.read_text())
        assert (well["tagprop_last_run_failed"], well["tagprop_images"], well["tagprop_version"]) == (
            0,
            60,
            1,
        )
        assert well["tagprop_mean_average_precision"] == collection.stored.measures()["map"]

        collection.images.rename(away)
        with pytest.raises(InputError) as refusal:
            collection.run(**watch)
        [notice] = notices
        assert notice["type"] == "failure" and str(refusal.value) in notice["message"]
        assert collection.stored.status()["runs"][-1]["message"] == str(refusal.value)
        assert collection.stored.health()["state"] == "failed"
        unwell, success = gauges(metrics.read_text()), "tagprop_last_success_timestamp_seconds"
        assert unwell["tagprop_last_run_failed"] == 1 and unwell[success] == well[success] > 0

        away.rename(collection.images)
        collection.run(**watch)
        collection.run(**watch)
    assert [notice["type"] for notice in notices] == ["failure", "success"]
    assert outcomes(collection) == ["published", "failed", "unchanged", "unchanged"]


def test_the_command_records_what_it_refuses_before_it_starts_anything(collection, tmp_path):
    collection.run()
    store, config = ("--store", collection.store), tmp_path / "nightly.toml"
    assert "hours ago" in ending("health", *store, status=0).stdout
    assert "past the limit" in ending("health", *store, "--max-age", 1e-9, status=3).stdout
    with inbox() as (address, notices):
        config.write_text(f'store = "store"\nnotify = "{address}"\nneighbors = 3')
        refused = cli_json("run", "--config", config, status=2)
        assert refused["outcome"] == "failed" and "neighbors" in refused["message"]
        collection.table.unlink()
        ending("run", *store, status=2, env={"TAGPROP_NOTIFY": address})
        result = ending("health", *store, "--notify", "--metrics", status=1, env={"TAGPROP_NOTIFY": address})
    assert gauges(result.stdout)["tagprop_last_run_failed"] == 1
    assert ["tags.csv" in notice["message"] for notice in notices] == [False, True, True]
    assert outcomes(collection) == ["published", "failed", "failed"]
    assert "tags.csv" in ending("status", *store, status=0).stdout.partition("The last run failed")[2]


def test_a_run_that_finds_another_at_work_is_no_failure(collection):
    collection.run()
    with inbox() as (address, notices), Lock(collection.snapshot.store.location), pytest.raises(LockedError):
        collection.run(notify=address)
    assert not notices and outcomes(collection) == ["published", "skipped"]
    assert collection.stored.health()["state"] == "healthy"


def test_a_run_that_died_counts_as_failed_as_soon_as_its_lock_is_free(collection):
    collection.run()
    store, began = collection.snapshot.store, datetime.now(UTC)
    history.save(store, history.RunRecord(id=history.new_id(), started=now()))
    with Lock(store.location):
        assert collection.stored.health()["running"] and collection.stored.health()["state"] == "healthy"
    assert collection.stored.health()["state"] == "failed"
    with inbox() as (address, notices):
        settings = Settings(store=collection.store, notify=address)
        after_crash(settings, began, pytest.fail)
        assert outcomes(collection) == ["published", "killed"]
        after_crash(settings, began + timedelta(seconds=5), pytest.fail)  # It died before it had a record.
        collection.run(notify=address)
    assert [notice["type"] for notice in notices] == ["failure", "failure", "success"]
    assert outcomes(collection) == ["published", "killed", "killed", "unchanged"]


def test_a_store_that_is_out_of_reach_is_not_made_but_the_failure_is_told(tmp_path):
    share, metrics = tmp_path / "share", tmp_path / "tagprop.prom"
    with inbox() as (address, notices):
        environment = {"TAGPROP_NOTIFY": address, "TAGPROP_METRICS_FILE": str(metrics)}
        ending("run", share / "photos", "--store", share / "store", status=2, env=environment)
        ending("health", "--store", share / "store", "--notify", status=2, env=environment)
        ending("health", "--test-notice", status=0, env=environment)
    assert [notice["type"] for notice in notices] == ["failure", "failure", "success"]
    assert gauges(metrics.read_text())["tagprop_last_run_failed"] == 1 and not share.exists()


@pytest.mark.slow
def test_a_bad_address_is_named_without_its_secret_and_a_dead_one_hides_no_failure(tmp_path):
    settings = {"images": tmp_path / "absent", "store": tmp_path / "store"}
    with pytest.raises(InputError, match="Address 1 of `notify`") as refusal:
        tagprop.run(Settings(**settings, notify=f"pigeon://{NOTICE_SECRET}"))
    assert NOTICE_SECRET not in str(refusal.value)
    dead = f"json://127.0.0.1:{free_ports(1)[0]}/{NOTICE_SECRET}"
    result = cli(
        "run", settings["images"], "--store", settings["store"], status=2, env={"TAGPROP_NOTIFY": dead}
    )
    assert "A notice could not be sent" in result.stderr and "absent" in result.stderr
    assert NOTICE_SECRET not in result.stderr


@pytest.mark.slow
def test_a_quiet_run_prints_nothing_and_json_is_all_that_a_script_gets(collection, prefect_api, tmp_path):
    config, table = tmp_path / "nightly.toml", tmp_path / "out/proposals.jsonl"
    with inbox() as (address, _):
        config.write_text(f'notify = "{address}"\ndescriptors = "rgb"\nworkers = 1')
        result = cli(
            *collection.arguments(), "--config", config, "--quiet", "--export", table, env=prefect_api
        )
    assert (result.stdout, result.stderr) == ("", "")
    assert list(map(json.loads, table.read_text().splitlines())) == collection.stored.proposals().to_pylist()
    assert NOTICE_SECRET not in str(prefect_query(prefect_api, "flow_runs"))
    table.unlink()
    summary = cli_json("run", "--store", collection.store, "--export", table)
    assert (summary["outcome"], summary["version"], summary["described"]) == ("unchanged", 1, 0)
    assert summary["proposals"] == collection.stored.proposals_path and table.exists()


@pytest.mark.slow
def test_a_mistyped_address_or_setting_silences_no_other_address(tmp_path):
    config, mistyped = tmp_path / "nightly.toml", f"mailto//bob:{NOTICE_SECRET}@localhost"
    with inbox() as (address, notices):
        config.write_text(f'store = "store"\ncron = "0 2 * * *"\nnotify = ["{mistyped}", "{address}"]\n')
        printed = [cli(command, "--config", config, status=2).stderr for command in ("run", "schedule")]
        config.write_text(config.read_text() + "neighbors = 3")
        printed.append(cli("health", "--notify", "--config", config, status=2).stderr)
    assert ["Address 1" in notices[0]["message"], "neighbors" in notices[1]["message"]] == [True, True]
    assert NOTICE_SECRET not in str([printed, notices])


def test_a_run_is_at_work_until_its_exports_end(collection, tmp_path, monkeypatch):
    seen, write = [], exports._write
    monkeypatch.setattr(exports, "_write", lambda *given: seen.extend(outcomes(collection)) or write(*given))
    collection.run(exports=[{"out": tmp_path / "proposals.csv"}])
    assert seen == ["running"] and outcomes(collection) == ["published"]


def test_the_run_that_ended_last_decides_and_a_cancelled_one_did_not_crash(collection, monkeypatch):
    collection.run()
    store, began = collection.snapshot.store, datetime.now(UTC)
    long, refused, stopped = (history.RunRecord(id=history.new_id(), started=now()) for _ in range(3))
    for record, outcome, seconds in (
        (refused, "failed", 5),
        (long, "unchanged", 9),
        (stopped, "cancelled", 12),
    ):
        monkeypatch.setattr(history, "now", partial(now, seconds))
        history.save(store, record.model_copy(update={"outcome": outcome}))
    after_crash(Settings(store=collection.store), began, pytest.fail)
    assert collection.stored.health()["state"] == "healthy" and len(outcomes(collection)) == 4


def test_the_metrics_tell_of_a_failure_that_the_store_could_not_record(collection, tmp_path):
    collection.run()
    settings = Settings(store=collection.store, metrics_file=tmp_path / "tagprop.prom")
    warnings = []
    with pytest.raises(OSError, match="full"), watched(settings, warnings.append) as run_id:
        (collection.store / f"runs/00000002-{run_id}.json").mkdir()
        raise OSError("The disk is full.")
    assert "record" in warnings[0]
    assert gauges((tmp_path / "tagprop.prom").read_text())["tagprop_last_run_failed"] == 1
