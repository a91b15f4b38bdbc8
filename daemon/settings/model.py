"""Every setting, with its default. docs/settings.md describes them."""

import ipaddress
import math
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from daemon.ingest.formats.zones import zone_name
from daemon.ingest.options import ReadOptions
from forecasting.alerts.rules import AlertRules
from forecasting.errors import InputError
from forecasting.grading.objectives import build_objective
from forecasting.parameters import Catalogue, Parameter, catalogue
from forecasting.settings import ENSEMBLE, MAX_HORIZON, MAX_WINDOW, MIN_WINDOW, MODELS, ForecastSettings
from forecasting.steps import STEPS, Step, parse_step


def split_address(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([^:\s\[\]]+)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise InputError("write host:port, such as 127.0.0.1:8470 or [::1]:8470.")
    return match[1] or match[2], int(match[3])


def _checked(check: Callable[[str], str]) -> AfterValidator:
    """Pydantic says which key a ValueError belongs to."""

    def validate(text: str) -> str:
        try:
            return check(text)
        except InputError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate)


def _zone(text: str) -> str:
    if name := zone_name(text):
        return name
    raise InputError(f'"{text}" is not a zone such as Asia/Shanghai or +08:00.')


def _model(name: str) -> str:
    if name in MODELS:
        return name
    raise InputError(f'"{name}" is not a model. Use {", ".join(MODELS)}.')


def _address(text: str) -> str:
    split_address(text)
    return text


def _for_every_step(horizon: Any) -> Any:
    return horizon if isinstance(horizon, dict) else dict.fromkeys(STEPS, horizon)


Zone = Annotated[str, _checked(_zone)]
StepName = Annotated[str, _checked(lambda text: parse_step(text).name)]
Horizons = Annotated[dict[StepName, Annotated[int, Field(ge=1, le=MAX_HORIZON)]], BeforeValidator(_for_every_step)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True)


class Reading(Section):
    """How a source's files are read: the options of `ingest`."""

    station: str | None = None
    channel: str = ""
    timezone: Zone | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    year: int | None = None
    sheet: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    columns: dict[str, str] = {}

    def read_options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in Reading.model_fields})


class Inbox(Reading):
    folder: Path = Path("inbox")
    settle_seconds: float = Field(default=3, ge=0, le=3600)


class Forecasting(Section):
    step: StepName | None = None
    horizon: Horizons = {}
    window: int = Field(default=ForecastSettings.window, ge=MIN_WINDOW, le=MAX_WINDOW)
    decomposer: Literal["compiled", "pyemd"] = ForecastSettings.decomposer
    models: tuple[Annotated[str, _checked(_model)], ...] = MODELS
    hindcasts: int = Field(default=30, ge=0, le=1000)
    workers: int | None = Field(default=None, ge=1, le=256)

    def for_step(self, step: Step) -> ForecastSettings:
        # Alerts need the ensemble, and skill needs persistence.
        models = tuple(name for name in MODELS if name in (*self.models, ENSEMBLE, "persistence"))
        return ForecastSettings(self.horizon.get(step.name, step.horizon), self.window, models, self.decomposer)


class Grading(Section):
    standard: str | None = None
    water_body: Annotated[str, AfterValidator(str.lower)] | None = None
    target: str | None = None


class StationSettings(Grading):
    zone: Zone | None = None
    step: StepName | None = None


class ExtraParameter(Section):
    unit: str = ""
    range: tuple[float, float] = (-math.inf, math.inf)
    aliases: tuple[str, ...] = ()
    skewed: bool = False
    summed: bool = False
    weather: bool = False

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if not self.range[0] < self.range[1]:
            raise ValueError("range is [lowest, highest]")
        return self


class Settings(Section):
    database: str = Field(default="limnocast.db", min_length=1)
    listen: Annotated[str, _checked(_address)] = "127.0.0.1:8470"
    token: SecretStr | None = Field(default=None, min_length=1)
    public: bool = False
    inbox: Inbox = Inbox()
    forecast: Forecasting = Forecasting()
    grading: Grading = Grading()
    alerts: AlertRules = AlertRules()
    stations: dict[str, StationSettings] = {}
    parameters: dict[str, ExtraParameter] = {}

    @cached_property
    def catalogue(self) -> Catalogue:
        declared = {
            name: Parameter(name, low=entry.range[0], high=entry.range[1], **entry.model_dump(exclude={"range"}))
            for name, entry in self.parameters.items()
        }
        return {**catalogue(), **declared}

    @property
    def reading_is_open(self) -> bool:
        host, _ = split_address(self.listen)
        try:
            return self.public or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host.lower() == "localhost"

    def station(self, name: str) -> dict[str, str]:
        """What the settings say of a station, be it of all stations or of this one."""
        said = {"step": self.forecast.step, **dict(self.grading)}
        said |= {key: value for key, value in self.stations.get(name, ()) if value}
        return {key: value for key, value in said.items() if value}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if taken := sorted(self.parameters.keys() & catalogue().keys()):
            raise ValueError(f"parameters.{taken[0]}: this one is built in. Declare only others")
        for name in ("", *self.stations):
            said: dict[str, Any] = {
                key: value for key, value in self.station(name).items() if key in Grading.model_fields
            }
            try:
                build_objective(**said, parameters=self.catalogue)
            except InputError as error:
                raise ValueError(f"{f'stations.{name}' if name else 'grading'}: {error}") from None
        return self
