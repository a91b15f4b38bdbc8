"""What a user may choose about forecasts."""

from dataclasses import dataclass
from typing import Literal

ENSEMBLE = "ensemble"
MODELS = (ENSEMBLE, "emd_lssvm", "mksvr", "pooled_lssvm", "climatology", "persistence")
MAX_HORIZON = 366
MIN_WINDOW = 24
MAX_WINDOW = 20_000


@dataclass(frozen=True)
class ForecastSettings:
    horizon: int
    window: int = 3000
    models: tuple[str, ...] = MODELS  # those that are issued; the ensemble runs its members either way
    decomposer: Literal["compiled", "pyemd"] = "compiled"
    parameters: tuple[str, ...] | None = None  # those that are forecast, None for all; the rest serve as drivers
