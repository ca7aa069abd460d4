"""The files in deploy/. With no container engine or systemd, their commands run as plain processes."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from helpers import wait_until
from servers import (
    answers,
    assert_closed_to_strangers,
    dashboard_admits,
    free_ports,
    inbox,
    prefect_client,
    prefect_query,
    prefect_request,
    prefect_secret_file,
    running,
)

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent
DEPLOY, TOKEN = ROOT / "deploy", "a-token-for-the-tests"


def tool(name):
    if not (path := shutil.which(name) or shutil.which(name, path=ROOT / ".tools/bin")):
        pytest.skip(f"no {name}")
    return path


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/tagprop/bin", str(BIN)))
    command = [tool("systemd-analyze"), "verify", "--man=no", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "tagprop" not in result.stderr, result.stderr


def test_the_unit_of_the_page_starts_only_with_a_token():
    [check] = re.findall(r"ExecStartPre=(.*)", (DEPLOY / "systemd/tagprop-ui.service").read_text())
    command = shlex.split(check.replace("$$", "$"))
    assert "secrets.env" in subprocess.run(command, env={}, capture_output=True, text=True).stderr
    assert subprocess.run(command, env={}).returncode != 0
    assert subprocess.run(command, env={"TAGPROP_UI_TOKEN": TOKEN}).returncode == 0


def test_the_image_has_the_extra_of_every_file_format_and_store():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = set(extras) - {"deep", "dev", "fast-gpu", "fast-models"}
    assert set(re.search(r"ARG EXTRAS=(.*)", (DEPLOY / "Dockerfile").read_text())[1].split(",")) == wanted


@pytest.mark.slow
def test_the_units_commands_start(collection, tmp_path):
    collection.run()
    prefect_port, ui_port = free_ports(2)
    config = tmp_path / "tagprop.toml"
    config.write_text(
        f'store = "store"\ncron = "0 0 29 2 *"\nprefect_port = {prefect_port}\nui_port = {ui_port}'
    )

    def start(name, **secrets):
        text = (DEPLOY / f"systemd/tagprop-{name}.service").read_text().replace("/opt/tagprop/bin", str(BIN))
        text = re.sub(r"/(etc|var/lib|var/cache)/tagprop", str(tmp_path), text)
        pairs = " ".join(re.findall(r"^Environment=(.*)", text, re.MULTILINE)).split()
        environment = dict(pair.split("=") for pair in pairs) | secrets
        return running(re.search(r"ExecStart=(.*)", text)[1].split(), tmp_path / f"{name}.log", environment)

    server = prefect_client(tmp_path / ".prefect", prefect_port)
    with inbox() as (address, notices), start("schedule") as schedule, start("ui", TAGPROP_UI_TOKEN=TOKEN):
        with start("health", TAGPROP_NOTIFY=address, TAGPROP_MAX_AGE_HOURS="1e-9") as health:
            assert health.wait(240) == 3 and len(notices) == 1
        wait_until(lambda: answers(f"http://127.0.0.1:{ui_port}/api/health"), pause=0.5)
        wait_until(lambda: "Serving" in (tmp_path / "schedule.log").read_text())
        wait_until(lambda: prefect_query(server, "deployments"))
        assert_closed_to_strangers(server["PREFECT_API_URL"])
        printed = (tmp_path / "schedule.log").read_text() + (tmp_path / "ui.log").read_text()
        secret_file = prefect_secret_file(server)
        assert str(secret_file) in printed and secret_file.stat().st_mode & 0o777 == 0o600
        assert secret_file.read_text().strip() not in printed and TOKEN not in printed
        assert httpx.get(f"http://127.0.0.1:{prefect_port}/", follow_redirects=True).is_success
        assert any((tmp_path / "prefect-ui").iterdir())
        time.sleep(2)
        schedule.terminate()
        assert schedule.wait(90) == 0


@pytest.mark.slow
def test_what_the_dockerfile_copies_builds_the_package(tmp_path):
    text, allowed = (DEPLOY / "Dockerfile").read_text(), (ROOT / ".dockerignore").read_text().split()
    for *names, _ in map(str.split, re.findall(r"^COPY (?!--from)(.*)", text, re.MULTILINE)):
        for name in names:
            assert f"!{name}" in allowed
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", tmp_path], check=True, capture_output=True)


@pytest.mark.slow
def test_the_services_of_the_compose_file_make_a_store_and_serve_it(collection, tmp_path):
    variables = {"PHOTOS": str(collection.images), "TAGPROP_UI_TOKEN": TOKEN, "WORKER_MEMORY": "2GB"}
    command = [tool("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    text = subprocess.check_output(command, env=variables, text=True)
    assert {
        port["host_ip"]
        for service in json.loads(text)["services"].values()
        for port in service.get("ports", ())
    } == {"127.0.0.1"}
    ports = dict(zip(("4200", "8765", "8786", "8787"), free_ports(4), strict=True))

    def local(text):
        text = re.sub(r"\b(scheduler|prefect)(?=:\d)|(?<=--host )\w+|prefect(?= 4200)", "127.0.0.1", text)
        text = re.sub(r"\b(4200|8765|8786|8787)\b", lambda port: str(ports[port[0]]), text)
        text = text.replace("/photos", str(collection.images))
        return re.sub(r"/(data|config|home/tagprop)/", f"{tmp_path}/", text)

    collection.save_table()
    (tmp_path / "tagprop.toml").write_text(local((DEPLOY / "config/tagprop.toml").read_text()))
    services = json.loads(text)["services"]
    ours = {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    ours |= {"TAGPROP_DESCRIPTORS": "rgb", "TAGPROP_TAGS": str(collection.table)}

    def start(name, words=None):
        program, *arguments = shlex.split(local(shlex.join(words or services[name]["command"])))
        environment = {
            key: local(value) for key, value in services[name].get("environment", {}).items() if value
        }
        log = tmp_path / f"{name}{'-check' * bool(words)}.log"
        return running([shutil.which(program, path=BIN) or program, *arguments], log, environment | ours, "/")

    def is_healthy(name):
        with start(name, services[name]["healthcheck"]["test"][1:]) as check:
            return check.wait(120) == 0

    server = prefect_client(ours["PREFECT_HOME"], ports["4200"])
    keys = set()
    for _ in range(2):
        with start("key") as generating:
            assert generating.wait(60) == 0
        keys.add((tmp_path / "dask.pem").read_text())
    assert len(keys) == 1 and (tmp_path / "dask.pem").stat().st_mode & 0o777 == 0o600
    with ExitStack() as stack:
        for name in ("scheduler", "worker", "prefect"):
            stack.enter_context(start(name))
        wait_until(lambda: is_healthy("prefect"), pause=2)
        stack.enter_context(start("schedule"))
        [deployment] = wait_until(lambda: prefect_query(server, "deployments"), pause=0.5)
        assert_closed_to_strangers(server["PREFECT_API_URL"])
        dashboard = local("http://127.0.0.1:8787")
        assert dashboard_admits(dashboard, dashboard)
        assert not dashboard_admits(dashboard, "https://other.example")
        assert not is_healthy("schedule")
        prefect_request(server, "POST", f"deployments/{deployment['id']}/create_flow_run", {})
        wait_until((collection.store / "report.html").exists)
        wait_until(lambda: is_healthy("schedule"))
        stack.enter_context(start("ui"))
        url = local("http://127.0.0.1:8765/metrics")
        wait_until(lambda: answers(url), pause=0.5)
        assert httpx.get(url).status_code == 401
        assert "tagprop_images" in httpx.get(url, headers={"Authorization": f"Bearer {TOKEN}"}).text
    worker_log = (tmp_path / "worker.log").read_text()
    assert re.search(r"Registered to: +tls://", worker_log) and "tcp://" not in worker_log
    assert collection.stored.status()["last_run"]["links"]["Dask dashboard"].endswith(local(":8787/status"))
