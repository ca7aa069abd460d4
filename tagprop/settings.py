"""Every setting and its default. docs/settings.md explains them."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, TomlConfigSettingsSource

from tagprop.errors import InputError, in_plain_words, unknown
from tagprop.model.variants import READS_NAMES, VARIANTS

_TEST_DATA_VARIABLE = "shared"  # TAGPROP_SHARED, which only the tests and notebooks read.
_DESCRIBING = ("inria", "descriptors", "vectors", "functions", "working_size", "colour_profiles")
# There, what stands before an `@` is a container or a user, and no secret.
_NAME_BEFORE_HOST = ("abfs", "abfss", "az", "ftp", "hdfs", "oci", "sftp", "smb", "ssh", "webhdfs")
_OF_A_SERVICE = r"(?i)\w+_(service_host=|service_port[=_]|port_\d+_(tcp|udp|sctp)|port=(tcp|udp|sctp)://)"
_OF_THE_WATCH = ("store", "notify", "metrics_file")
NONE = "none"  # Clears a setting that a store remembers.


def locate(location: str | os.PathLike[str], base: Path | None = None) -> str:
    """An absolute path or a URL, which means the same to every worker and to later runs."""
    text = os.fspath(location).removeprefix("file://")
    if "://" not in text:
        return os.path.abspath((base or Path()) / Path(text).expanduser())  # noqa: PTH100 (links stay links)
    may_name = text.partition("://")[0].lower() in _NAME_BEFORE_HOST
    if re.search(r"://[^/]*:[^/]*@|://[^/]*:[^/\d].*@|\?" + r"|://[^/]*@" * (not may_name), text):
        raise InputError("A URL must not hold credentials. Give them in the environment or in ~/.aws.")
    return text.rstrip("/")


def _as_location(value: Any, info: Any) -> Any:
    if value == NONE or value == "":
        return None
    return locate(value, (info.context or {}).get("base")) if isinstance(value, str | os.PathLike) else value


def _as_list(value: Any) -> Any:
    if value in (NONE, [NONE]):
        return []
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _as_table(value: Any) -> Any:
    return ({} if value == NONE else json.loads(value)) if isinstance(value, str) else value


def _as_addresses(value: Any) -> Any:
    """An address may hold commas, so Apprise itself separates those in one text."""
    return ([] if value in (NONE, "") else [value]) if isinstance(value, str) else value


def _as_exports(value: Any) -> Any:
    """Short forms are a file's name, and `xmp` for sidecars."""
    is_json = isinstance(value, str) and value.lstrip().startswith("[")
    entries = json.loads(value) if is_json else _as_list(value)
    if not isinstance(entries, list):
        return entries
    return [
        {"format" if entry.lower() == "xmp" else "out": entry} if isinstance(entry, str) else entry
        for entry in entries
    ]


def _with_folders_located(names: list[str], info: Any) -> list[str]:
    """A model is named as `owner/model` on the hub, or by its folder. Either may follow a prefix."""
    base = (info.context or {}).get("base")

    def located(name: str) -> str:
        prefix = _prefix_of(name)
        model = name.removeprefix(prefix)
        is_path = model.startswith((".", "~")) or ("/" in model and Path(locate(model, base)).is_dir())
        return prefix + locate(model, base) if is_path else name

    return list(map(located, names))


def _prefix_of(name: str) -> str:
    """Such as `fast:`. A single letter would be a drive."""
    match = re.match(r"[a-z]{2,}:(?!//)", name)
    return match[0] if match else ""


PathOrUrl = Annotated[str | None, BeforeValidator(_as_location)]
Clearable = Annotated[str | None, BeforeValidator(lambda value: None if value in (NONE, "") else value)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
VariantName = Annotated[str, AfterValidator(lambda name: VARIANTS[name].name)]
Distance = Annotated[Literal["l1", "l2", "chi2", "cosine"], BeforeValidator(lambda name: str(name).lower())]
PhotoTool = Annotated[
    Literal["digikam", "darktable", "immich", "lightroom"] | None,
    BeforeValidator(lambda name: None if name in (None, NONE, "") else str(name).lower()),
]
OwnName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
NeighbourCount = Annotated[int, Field(ge=1, le=2000)]
Share = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        for name in given if isinstance(given, Mapping) else ():
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        return given


class Vectors(_Strict):
    file: Annotated[str, BeforeValidator(_as_location)]
    distance: Distance
    paths: PathOrUrl = None


class Function(_Strict):
    function: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
    version: str
    distance: Distance


class Export(_Strict):
    """The options of `tagprop export`, for a run to export with."""

    format: str | None = None
    out: PathOrUrl = None
    top: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    include_tagged: bool = False
    min_precision: Share | None = None
    tags: Names = []
    folder: str = ""
    per_image: bool = False
    stem_names: bool = False
    tool: PhotoTool = None


class Remembered(_Strict):
    """What a store keeps from one run to the next: its source and its method."""

    images: PathOrUrl = None
    tags: PathOrUrl = None
    inria: PathOrUrl = None
    vocabulary: PathOrUrl = None
    decisions: PathOrUrl = None
    path_column: Clearable = None
    tags_column: Clearable = None
    split_column: Clearable = None
    tag_separator: Clearable = None
    hierarchy_separator: Clearable = None
    photo_tool: PhotoTool = None
    encoding: str = "utf-8"
    include: Names = []
    exclude: Names = []
    folder_tags: bool = False
    machine_tags: bool = False
    min_count: Annotated[int, Field(ge=1)] = 1
    exclude_tags: Names = []
    synonyms: Annotated[dict[str, str], BeforeValidator(_as_table)] = {}
    completeness: Literal["auto", "complete", "partial"] = "auto"
    learn_ancestors: bool = False

    descriptors: Annotated[Names, AfterValidator(_with_folders_located)] = ["paper"]
    vectors: Annotated[dict[OwnName, Vectors], BeforeValidator(_as_table)] = {}
    functions: Annotated[dict[OwnName, Function], BeforeValidator(_as_table)] = {}
    working_size: Annotated[int, Field(ge=64, le=1024)] = 192
    colour_profiles: bool = True
    variant: VariantName = "sigma-ml"
    neighbours: NeighbourCount = 200
    search: Literal["auto", "exact", "approximate"] = "auto"
    block_size: Annotated[int, Field(ge=0, le=16384)] = 0

    retrain_after: Share = 0
    max_loss: Share = 0.2
    keep_versions: Annotated[int, Field(ge=2)] = 3
    grace_hours: Annotated[float, Field(ge=0)] = 1
    current_proposals: bool = True

    @property
    def reads_keywords(self) -> bool:
        return bool(self.images) and not (self.tags or self.inria)


class Settings(Remembered):
    """The settings of a run. Those left out come from the store's last run, else from the defaults."""

    store: PathOrUrl = None
    refit: bool = False
    allow_loss: bool = False
    allow_worse: bool = False
    retry_skipped: bool = False
    early_minutes: Annotated[float, Field(ge=0, le=100_000)] = 2
    quiet: bool = False
    exports: Annotated[list[Export], BeforeValidator(_as_exports)] = []

    notify: Annotated[list[str], BeforeValidator(_as_addresses)] = Field([], repr=False)
    metrics_file: PathOrUrl = None
    max_age_hours: Annotated[float, Field(gt=0)] = 36

    workers: Annotated[int, Field(ge=1)] | None = None
    memory: Annotated[float, Field(gt=0, le=10_000)] | None = None
    scheduler: str | None = None
    worker_wait: Annotated[float, Field(gt=0)] = 60
    dashboard: str = "127.0.0.1:8787"
    tls_ca: PathOrUrl = None
    tls_certificate: PathOrUrl = None
    tls_key: PathOrUrl = None
    performance_report: PathOrUrl = None

    cron: str | None = None
    timezone: str = "UTC"
    prefect_port: Annotated[int, Field(ge=1, le=65535)] = 4200
    retries: Annotated[int, Field(ge=0)] = 2
    retry_seconds: Annotated[float, Field(ge=0)] = 10

    ui_host: str = "127.0.0.1"
    ui_port: Annotated[int, Field(ge=0, le=65535)] = 8765
    ui_names: Names = []
    ui_token: Annotated[str, Field(pattern=r"^[\w.~+/=-]{16,}$")] | None = Field(None, repr=False)

    distances: PathOrUrl = None
    experiment: PathOrUrl = None
    experiment_variants: Annotated[list[VariantName], BeforeValidator(_as_list)] = []
    experiment_neighbours: Annotated[list[NeighbourCount], BeforeValidator(_as_list)] = [10, 20, 50, 100, 200]
    published_results: Literal["corel5k", "espgame", "iaprtc12"] | None = None

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None, **flags: Any) -> Self:
        """Flags win over the environment, and that over the TOML file. A flag of None is one left out."""
        given: dict[str, Any] = {}
        layers = [
            (_TomlFile(_Layered, Path(config))(), f"{config}: ", Path(config).parent)
            if config
            else ({}, "", None),
            (_Environment(_Layered)(), "In the environment: ", None),
            ({name: value for name, value in flags.items() if value is not None}, "", None),
        ]
        for values, origin, base in layers:
            layer = cls._checked(values, origin, base).given()
            if "workers" in layer and "scheduler" in layer:
                raise InputError(f"{origin}Give either `workers`, for a local cluster, or `scheduler`.")
            if "workers" in layer:
                given.pop("scheduler", None)
            if "scheduler" in layer:
                given.pop("workers", None)
            given |= layer
        return cls._checked(given)

    @classmethod
    def salvaged(cls, config: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Self:
        """What can still be had of where a failure is to be told, when it is `load` that fails."""
        in_file: dict[str, Any] = {}
        with suppress(InputError):
            in_file = _TomlFile(_Layered, Path(config))() if config else {}
        given: dict[str, Any] = {}
        base = Path(config).parent if config else None
        for values, its_base in ((in_file, base), (_Environment(_Layered)(), None), (flags, None)):
            for name in _OF_THE_WATCH:
                if values.get(name) is not None:
                    with suppress(InputError):
                        given |= cls._checked({name: values[name]}, base=its_base).given()
        return cls._checked(given)

    @classmethod
    def _checked(cls, values: Mapping[str, Any], origin: str = "", base: Path | None = None) -> Self:
        try:
            return cls.model_validate(values, context={"base": base})
        except ValidationError as failure:
            first = failure.errors()[0]
            cause = first.get("ctx", {}).get("error")
            name = ".".join(map(str, first["loc"]))
            text = cause if isinstance(cause, InputError) else f"Setting `{name}`: {in_plain_words(first)}."
            raise InputError(f"{origin}{text}") from None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def as_flags(self) -> dict[str, Any]:
        """What `load` needs to give these settings again. There, None would mean a flag left out.

        They become a flow's parameters, so the page's token and the addresses of notices stay out.
        """
        given = self.model_dump(exclude_unset=True, exclude={"ui_token", "notify"})
        return {name: NONE if value is None else value for name, value in given.items()}

    def remembered(self) -> dict[str, Any]:
        return self.model_dump(include=set(Remembered.model_fields))

    def over(self, remembered: Mapping[str, Any]) -> Self:
        """These settings, with the gaps filled from what a store remembers."""
        if remembered.get("functions") and "functions" not in self.model_fields_set:
            names = ", ".join(spec["function"] for spec in remembered["functions"].values())
            raise InputError(
                f"This store uses your own descriptor code ({names}), and code is never loaded because a "
                "store names it. Give the settings file that has its `functions` with --config."
            )
        new_names = set(self.descriptors) - set(remembered.get("descriptors", []))
        new_presets = new_names | set(map(_prefix_of, new_names))
        brought = [name for name, variant in VARIANTS.items() if new_presets & set(variant.default_with)]
        if self.vocabulary and not remembered.get("vocabulary"):
            brought.append(READS_NAMES)
        return self._checked({**remembered, **({"variant": brought[-1]} if brought else {}), **self.given()})

    def describes_as(self, remembered: Mapping[str, Any]) -> bool:
        """Whether an image would get the same descriptors as under the settings that a store remembers."""
        current = self.remembered()
        return all(remembered[name] == current[name] for name in _DESCRIBING)

    def require_store(self) -> str:
        if self.store is None:
            raise InputError("Name the store with --store.")
        return self.store


class _Layered(Settings, BaseSettings):
    """The fields, for pydantic-settings' sources. `Settings` itself must not read the environment.

    `Settings.load` joins the layers: the library would merge two layers' tables, where one must replace the
    other, and could not say which layer a mistake is in.
    """

    model_config = SettingsConfigDict(env_prefix="TAGPROP_", enable_decoding=False, defer_build=True)


class _TomlFile(TomlConfigSettingsSource):
    def _read_files(self, files: Any, deep_merge: bool = False) -> dict[str, Any]:
        """The library would pass over a missing file, and refuse the byte order mark that Notepad writes."""
        try:
            return tomllib.loads(files.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the settings file {files}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"The settings file {files} must be saved as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{files} is not valid TOML: {error}.") from None


class _Environment(EnvSettingsSource):
    def __call__(self) -> dict[str, Any]:
        """Mistyped settings are kept, to be refused by name.

        A variable that resembles no setting is someone else's, and so are those that Kubernetes makes for
        each service.
        """
        self.env_vars = {
            name: value
            for name, value in self.env_vars.items()
            if not re.match(_OF_A_SERVICE, f"{name}={value}")
        }
        prefix = self.env_prefix.lower()
        names = {name.removeprefix(prefix) for name in self.env_vars if name.startswith(prefix)}
        unknown_names = sorted(names - {*Settings.model_fields, _TEST_DATA_VARIABLE})
        mistyped = [
            name for name in unknown_names if get_close_matches(name, Settings.model_fields, cutoff=0.75)
        ]
        return super().__call__() | dict.fromkeys(mistyped)
