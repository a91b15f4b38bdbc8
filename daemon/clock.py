"""The time, real or simulated. Nothing else in the daemon asks the system what time it is."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime


@dataclass(frozen=True)
class Clock:
    as_of: datetime | None = None  # where a simulated clock starts
    speed: float = 1.0  # 0 stands still
    started: float = field(default_factory=time.monotonic)

    @property
    def simulated(self) -> bool:
        return self.as_of is not None

    def now(self) -> int:
        """Seconds since 1970, as the database keeps time."""
        if self.as_of is None:
            return int(time.time())
        return int(self.as_of.timestamp() + (time.monotonic() - self.started) * self.speed)


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def show(seconds: int) -> str:
    return f"{moment(seconds):%Y-%m-%d %H:%M} UTC"
