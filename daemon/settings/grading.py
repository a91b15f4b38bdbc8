"""What stations are held to."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, FiniteFloat, ValidationInfo

from daemon.settings.section import Section
from forecasting.grading.standards import Band


def _beside_the_settings(standard: str, info: ValidationInfo) -> str:
    if not standard.lower().endswith(".toml"):
        return standard
    return str(((info.context or {}).get("folder", Path()) / Path(standard).expanduser()).resolve())


class Limit(Section):
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None

    @property
    def band(self) -> Band:
        return Band(-math.inf if self.min is None else self.min, math.inf if self.max is None else self.max)


class Grading(Section):
    standard: Annotated[str, AfterValidator(_beside_the_settings)] | None = None
    water_body: Annotated[str, AfterValidator(str.lower)] | None = None
    target: str | None = None
    limits: dict[str, Limit] = {}
    include: tuple[str, ...] = ()


def own_terms(*sections: Grading) -> dict[str, Any]:
    """Arguments of build_objective. A later section adds to the earlier ones, and its limit for a parameter wins."""
    return {
        "limits": {name: limit.band for section in sections for name, limit in section.limits.items()},
        "include": sorted({name for section in sections for name in section.include}),
    }
