"""How each of the daemon's jobs last went, and the few facts that it keeps about itself."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from storage.dialects import upsert
from storage.records import records
from storage.schema.jobs import facts, jobs

RAN_UNTIL = "ran_until"


@dataclass(frozen=True)
class JobState:
    name: str
    duration: float
    failures: int
    failing: bool
    last_success: int | None
    last_error: str | None


def load(connection: Connection) -> list[JobState]:
    return records(connection, JobState, jobs)


def record(connection: Connection, name: str, failures: int, **state: Any) -> None:
    add = upsert(connection, jobs).values(name=name, failures=failures, **state)
    connection.execute(
        add.on_conflict_do_update(jobs.primary_key, set_={"failures": jobs.c.failures + failures, **state})
    )


def fact(connection: Connection, name: str) -> Any:
    return json.loads(connection.scalar(select(facts.c.value).where(facts.c.name == name)) or "null")


def set_fact(connection: Connection, name: str, value: Any) -> None:
    add = upsert(connection, facts).values(name=name, value=json.dumps(value))
    connection.execute(add.on_conflict_do_update(facts.primary_key, set_={"value": add.excluded.value}))


def advance_clock(connection: Connection, now: int) -> None:
    set_fact(connection, RAN_UNTIL, max(now, fact(connection, RAN_UNTIL) or now))
