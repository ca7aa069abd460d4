import re
from pathlib import Path

import pytest

from tagprop import InputError, Settings

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_load(path):
    assert Settings.load(path).store


def test_every_setting_is_documented():
    assert set(Settings.model_fields) <= set(
        re.findall(r"`(\w+)`", (ROOT / "docs/reference/settings.md").read_text())
    )


def test_flags_beat_the_environment_which_beats_the_file_and_the_store(tmp_path, monkeypatch):
    config = tmp_path / "own.toml"
    config.write_text('\ufeffneighbours = 1\nvariant = "rk"\nworking_size = 100\nimages = "photos"')
    monkeypatch.setenv("TAGPROP_NEIGHBOURS", "2")
    monkeypatch.setenv("TAGPROP_VARIANT", "sd")
    settings = Settings.load(config, neighbours=3, variant=None).over({"working_size": 80, "min_count": 4})
    assert (settings.neighbours, settings.variant, settings.working_size, settings.min_count) == (
        3,
        "sd",
        100,
        4,
    )
    assert settings.images == str(tmp_path / "photos")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("neighbors = 5", "Unknown setting 'neighbors'. Did you mean 'neighbours'"),
        ('variant = "sigma_ml"', "Did you mean 'sigma-ml'"),
        ("neighbours = 0", "`neighbours`"),
        ("neighbours = ", "not valid TOML"),
        ('[vectors.own]\nfile = "a.npy"\ndistanc = "l2"', "Did you mean 'distance'"),
        ('workers = 2\nscheduler = "tcp://127.0.0.1:1"', "either"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load(tmp_path / "own.toml")


def test_a_mistyped_variable_is_named(monkeypatch):
    monkeypatch.setenv("TAGPROP_WORKER", "2")
    with pytest.raises(InputError, match=r"environment.*Did you mean 'workers'"):
        Settings.load()


@pytest.mark.parametrize(
    "url", ["s3://key:hush@bucket/a", "s3://key:hu/sh@bucket/a", "https://127.0.0.1/a?token=hush"]
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="credentials") as failure:
        Settings.load(store=url)
    assert "sh@" not in str(failure.value) and "hush" not in str(failure.value)


def test_settings_survive_the_trip_into_a_flow(tmp_path):
    (tmp_path / "own.toml").write_text("workers = 2")
    given = Settings.load(tmp_path / "own.toml", scheduler="tcp://127.0.0.1:1", tags="none", include=["none"])
    settings = Settings.load(**given.as_flags()).over({"tags": "old.csv", "include": ["*.png"]})
    assert (settings.workers, settings.tags, settings.include) == (None, None, [])


def test_a_higher_layers_table_replaces_a_lower_ones(tmp_path, monkeypatch):
    (tmp_path / "own.toml").write_text('[synonyms]\nocean = "sea"')
    monkeypatch.setenv("TAGPROP_SYNONYMS", '{"ship": "boat"}')
    monkeypatch.setenv("TAGPROP_INCLUDE", "*.jpg, *.png")
    monkeypatch.setenv("TAGPROP_SERVICE_PORT_HTTP", "80")
    settings = Settings.load(tmp_path / "own.toml")
    assert settings.given() == {"synonyms": {"ship": "boat"}, "include": ["*.jpg", "*.png"]}
    assert Settings().given() == {}


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the settings file .*absent\.toml"):
        Settings.load(tmp_path / "absent.toml")


@pytest.mark.parametrize("service", ["", "_SCHEDULER", "_UI", "_PREFECT", "_WORKERS", "_DASHBOARD"])
def test_the_variables_that_kubernetes_makes_for_a_service_are_no_settings(service, monkeypatch):
    address = "tcp://10.0.0.11:8786"
    variables = {"SERVICE_HOST": "10.0.0.11", "SERVICE_PORT": "8786", "SERVICE_PORT_TCP_COMM": "8786"}
    variables |= {"PORT": address, "PORT_8786_TCP": address, "PORT_8786_TCP_PORT": "8786"}
    variables |= {"PORT_8786_TCP_PROTO": "tcp", "PORT_8786_TCP_ADDR": "10.0.0.11"}
    for name, value in variables.items():
        monkeypatch.setenv(f"TAGPROP{service}_{name}", value)
    assert Settings.load().given() == {}
    monkeypatch.setenv("TAGPROP_UI_PORT", "9000")
    monkeypatch.setenv("TAGPROP_SCHEDULER", address)
    assert Settings.load().given() == {"ui_port": 9000, "scheduler": address}
