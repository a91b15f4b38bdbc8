"""Every setting, with its default. docs/settings.md describes them."""

import ipaddress
import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from daemon.settings.delivery import Delivery
from daemon.settings.derived import Derived
from daemon.settings.section import Address, Reading, Section, Zone, checked, split_address
from daemon.settings.sources import Sources
from forecasting.alerts.rules import AlertRules
from forecasting.errors import InputError
from forecasting.grading.objectives import build_objective
from forecasting.parameters import Catalogue, Parameter, catalogue
from forecasting.settings import ENSEMBLE, MAX_HORIZON, MAX_WINDOW, MIN_WINDOW, MODELS, ForecastSettings
from forecasting.steps import STEPS, Step, parse_step


def _model(name: str) -> str:
    if name in MODELS:
        return name
    raise InputError(f'"{name}" is not a model. Use {", ".join(MODELS)}.')


def _for_every_step(horizon: Any) -> Any:
    return horizon if isinstance(horizon, dict) else dict.fromkeys(STEPS, horizon)


StepName = Annotated[str, checked(lambda text: parse_step(text).name)]
Horizons = Annotated[dict[StepName, Annotated[int, Field(ge=1, le=MAX_HORIZON)]], BeforeValidator(_for_every_step)]


class Inbox(Reading):
    folder: Path = Path("inbox")
    settle_seconds: float = Field(default=3, ge=0, le=3600)


class Forecasting(Section):
    step: StepName | None = None
    horizon: Horizons = {}
    window: int = Field(default=ForecastSettings.window, ge=MIN_WINDOW, le=MAX_WINDOW)
    decomposer: Literal["compiled", "pyemd"] = ForecastSettings.decomposer
    models: tuple[Annotated[str, checked(_model)], ...] = MODELS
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
    listen: Address = "127.0.0.1:8470"
    token: SecretStr | None = Field(default=None, min_length=1)
    public: bool = False
    inbox: Inbox = Inbox()
    sources: Sources = Sources()
    derived: Derived = Derived()
    delivery: Delivery = Delivery()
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
