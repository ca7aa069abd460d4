"""Every setting and its default. docs/reference/settings.md explains them."""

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
from tagprop.model.variants import NAME_VARIANT, VARIANTS

_TEST_DATA_VARIABLE = "shared"  # TAGPROP_SHARED, which only the tests and notebooks read.
_DESCRIPTOR_SETTINGS = (
    "inria",
    "descriptors",
    "vectors",
    "functions",
    "working_size",
    "colour_profiles",
    "detail",
    "faces",
)
# In URLs of these schemes, the text before an `@` names a container or a user, and is no secret.
_SCHEMES_WITH_USER = ("abfs", "abfss", "az", "ftp", "hdfs", "oci", "sftp", "smb", "ssh", "webhdfs")
_PASSWORD_OR_QUERY = r"://[^/]*:[^/]*@|://[^/]*:[^/\d].*@|\?"
# The environment variables that Kubernetes sets for a service, as in TAGPROP_SERVICE_HOST=10.0.0.1.
_SERVICE_ENTRY = r"(?i)\w+_(service_host=|service_port[=_]|port_\d+_(tcp|udp|sctp)|port=(tcp|udp|sctp)://)"
_ALERT_SETTINGS = ("store", "notify", "metrics_file")
DEFAULT_FACES = "default"
NONE = "none"  # Clears a setting that a store remembers.


def locate(location: str | os.PathLike[str], base: Path | None = None) -> str:
    """Turn a location into an absolute path or a URL, which means the same to every worker and later run."""
    text = os.fspath(location).removeprefix("file://")
    if "://" not in text:
        return os.path.abspath((base or Path()) / Path(text).expanduser())  # noqa: PTH100 (links stay links)
    allows_user = text.partition("://")[0].lower() in _SCHEMES_WITH_USER
    if re.search(_PASSWORD_OR_QUERY, text) or (not allows_user and re.search("://[^/]*@", text)):
        raise InputError("A URL must not hold credentials. Give them in the environment or in ~/.aws.")
    return text.rstrip("/")


def _as_location(value: Any, info: Any) -> Any:
    if value == NONE or value == "":
        return None
    return locate(value, (info.context or {}).get("base")) if isinstance(value, str | os.PathLike) else value


def _as_face_models(value: Any, info: Any) -> Any:
    return value if value == DEFAULT_FACES else _as_location(value, info)


def _as_list(value: Any) -> Any:
    if value in (NONE, [NONE]):
        return []
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _as_table(value: Any) -> Any:
    return ({} if value == NONE else json.loads(value)) if isinstance(value, str) else value


def _as_addresses(value: Any) -> Any:
    """Do not split a text at commas: an address may hold some, and Apprise separates addresses itself."""
    return ([] if value in (NONE, "") else [value]) if isinstance(value, str) else value


def _as_exports(value: Any) -> Any:
    """Expand the short forms of an export: a file's name, and `xmp` for sidecars."""
    is_json = isinstance(value, str) and value.lstrip().startswith("[")
    entries = json.loads(value) if is_json else _as_list(value)
    if not isinstance(entries, list):
        return entries
    return [
        {"format" if entry.lower() == "xmp" else "out": entry} if isinstance(entry, str) else entry
        for entry in entries
    ]


def _locate_model_folder(name: str, info: Any) -> str:
    """Make the path absolute where a name in `descriptors` is a model's folder, with or without a prefix."""
    base = (info.context or {}).get("base")
    prefix = _prefix_of(name)
    model = name.removeprefix(prefix)
    is_path = model.startswith((".", "~")) or ("/" in model and Path(locate(model, base)).is_dir())
    return prefix + locate(model, base) if is_path else name


def _prefix_of(name: str) -> str:
    """Return a model's prefix, such as `fast:`, or "". A single letter is a Windows drive, and no prefix."""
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
DescriptorName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
DescriptorOrModel = Annotated[str, AfterValidator(_locate_model_folder)]
NeighbourCount = Annotated[int, Field(ge=1, le=2000)]
Fraction = Annotated[float, Field(ge=0, le=1)]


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
    """A file of descriptors that the user has computed."""

    file: Annotated[str, BeforeValidator(_as_location)]
    distance: Distance
    paths: PathOrUrl = None


class Function(_Strict):
    """A descriptor that the user's own code computes from pixels."""

    function: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
    version: str
    distance: Distance


class Export(_Strict):
    """The options of `tagprop export`, for a run to export with."""

    format: str | None = None
    out: PathOrUrl = None
    top: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    include_tagged: bool = False
    min_precision: Fraction | None = None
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

    descriptors: Annotated[list[DescriptorOrModel], BeforeValidator(_as_list)] = ["paper"]
    vectors: Annotated[dict[DescriptorName, Vectors], BeforeValidator(_as_table)] = {}
    functions: Annotated[dict[DescriptorName, Function], BeforeValidator(_as_table)] = {}
    working_size: Annotated[int, Field(ge=64, le=1024)] = 192
    colour_profiles: bool = True
    detail: Literal["low", "normal", "high"] = "normal"
    faces: Annotated[str | None, BeforeValidator(_as_face_models)] = None
    facts: bool = True
    variant: VariantName = "sigma-ml"
    neighbours: NeighbourCount = 200
    search: Literal["auto", "exact", "approximate"] = "auto"
    block_size: Annotated[int, Field(ge=0, le=16384)] = 0

    retrain_after: Fraction = 0
    max_loss: Fraction = 0.2
    keep_versions: Annotated[int, Field(ge=2)] = 3
    grace_hours: Annotated[float, Field(ge=0)] = 1
    current_proposals: bool = True

    @property
    def reads_keywords(self) -> bool:
        return bool(self.images) and not (self.tags or self.inria)


class Settings(Remembered):
    """The settings of a run. A setting that is left out comes from the store's last run, or is the default.

    `Settings(...)` takes only its arguments. `load` also reads a TOML file and the `TAGPROP_*` variables.

    >>> settings = Settings(images="/photos", store="/stores/photos", exclude="*.gif,*.png")
    >>> settings.exclude, settings.neighbours
    (['*.gif', '*.png'], 200)
    """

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
        """Merge the flags, the environment and a TOML file, in that priority. Flags of None are ignored."""
        layers = []
        if config:
            in_file = _TomlFile(_SourceFields, Path(config))()
            layers.append(cls._layer(in_file, f"{config}: ", Path(config).parent))
        layers.append(cls._layer(_Environment(_SourceFields)(), "In the environment: "))
        layers.append(cls._layer({name: value for name, value in flags.items() if value is not None}))
        given: dict[str, Any] = {}
        for layer in layers:
            if "workers" in layer or "scheduler" in layer:  # Either one replaces both.
                given.pop("workers", None)
                given.pop("scheduler", None)
            given |= layer
        return cls._validated(given)

    @classmethod
    def _layer(cls, values: Mapping[str, Any], origin: str = "", base: Path | None = None) -> dict[str, Any]:
        """Validate the values of one source. `origin` begins any error, and paths are relative to `base`."""
        layer = cls._validated(values, origin, base).given()
        if "workers" in layer and "scheduler" in layer:
            raise InputError(f"{origin}Give either `workers`, for a local cluster, or `scheduler`.")
        return layer

    @classmethod
    def salvaged(cls, config: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Self:
        """Read only the settings that say where to report a failure, for when `load` itself fails."""
        in_file: dict[str, Any] = {}
        with suppress(InputError):
            in_file = _TomlFile(_SourceFields, Path(config))() if config else {}
        given: dict[str, Any] = {}
        base = Path(config).parent if config else None
        for values, its_base in ((in_file, base), (_Environment(_SourceFields)(), None), (flags, None)):
            for name in _ALERT_SETTINGS:
                if values.get(name) is not None:
                    with suppress(InputError):
                        given |= cls._layer({name: values[name]}, base=its_base)
        return cls._validated(given)

    @classmethod
    def _validated(cls, values: Mapping[str, Any], origin: str = "", base: Path | None = None) -> Self:
        try:
            return cls.model_validate(values, context={"base": base})
        except ValidationError as failure:
            first = failure.errors()[0]
            cause = first.get("ctx", {}).get("error")
            name = ".".join(map(str, first["loc"]))
            text = cause if isinstance(cause, InputError) else f"Setting `{name}`: {in_plain_words(first)}."
            raise InputError(f"{origin}{text}") from None

    def given(self) -> dict[str, Any]:
        """Return the settings that were set explicitly."""
        return self.model_dump(exclude_unset=True)

    def as_flags(self) -> dict[str, Any]:
        """Return the flags from which `load` gives these settings again. `load` ignores None, so use NONE.

        The flags become a Prefect flow's parameters, so the page's token and the notify addresses stay out.
        """
        given = self.model_dump(exclude_unset=True, exclude={"ui_token", "notify"})
        return {name: NONE if value is None else value for name, value in given.items()}

    def remembered(self) -> dict[str, Any]:
        return self.model_dump(include=set(Remembered.model_fields))

    def over(self, remembered: Mapping[str, Any]) -> Self:
        """Fill in the settings that were left out from those that a store remembers."""
        if remembered.get("functions") and "functions" not in self.model_fields_set:
            names = ", ".join(spec["function"] for spec in remembered["functions"].values())
            raise InputError(
                f"This store uses your own descriptor code ({names}), and code is never loaded because a "
                "store names it. Give the settings file that has its `functions` with --config."
            )
        new_names = set(self.descriptors) - set(remembered.get("descriptors", []))
        new_presets = new_names | set(map(_prefix_of, new_names))
        # A new preset, a first list of words or the first search for faces changes the default variant.
        defaults = dict(remembered)
        for name, variant in VARIANTS.items():
            if new_presets & set(variant.default_with):
                defaults["variant"] = name
        if any(getattr(self, name) and not remembered.get(name) for name in ("vocabulary", "faces")):
            defaults["variant"] = NAME_VARIANT
        return self._validated(defaults | self.given())

    def describes_as(self, remembered: Mapping[str, Any]) -> bool:
        """Whether an image would get the same descriptors as under the settings that a store remembers."""
        current = self.remembered()
        return all(remembered[name] == current[name] for name in _DESCRIPTOR_SETTINGS)

    def require_store(self) -> str:
        if self.store is None:
            raise InputError("Name the store with --store.")
        return self.store


class _SourceFields(Settings, BaseSettings):
    """The fields, for pydantic-settings' sources. `Settings` itself must not read the environment.

    `Settings.load` merges the sources itself. The library would merge two sources' tables, where one must
    replace the other, and could not say which source a mistake is in.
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
        """Read the `TAGPROP_*` variables. A mistyped setting is kept, so that validation refuses it by name.

        Variables that resemble no setting are ignored, and so are those that Kubernetes sets for a service.
        """
        self.env_vars = {
            name: text
            for name, text in self.env_vars.items()
            if not re.match(_SERVICE_ENTRY, f"{name}={text}")
        }
        prefix, fields = self.env_prefix.lower(), Settings.model_fields
        names = {name.removeprefix(prefix) for name in self.env_vars if name.startswith(prefix)}
        unknown_names = sorted(names - {*fields, _TEST_DATA_VARIABLE})
        mistyped = [name for name in unknown_names if get_close_matches(name, fields, cutoff=0.75)]
        return super().__call__() | dict.fromkeys(mistyped)
