"""How long forecasts are kept. docs/reliability.md describes it."""

from pydantic import Field

from daemon.settings.section import Section


class Retention(Section):
    """Counted in a station's origins and not in time, so that a wrong clock or a long silence deletes nothing."""

    enabled: bool = True
    member_origins: int = Field(default=60, ge=1)
    ensemble_origins: int = Field(default=250, ge=1)  # the status page looks back five horizons
