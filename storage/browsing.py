"""What the status page looks up about the network. No query here grows with the history, or returns many rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, case, exists, func, or_, select

from storage.alerts import Stored
from storage.dialects import seeking
from storage.schema.alerts import alerts
from storage.schema.forecasts import grade_forecasts
from storage.schema.readings import imports
from storage.schema.stations import series, station_names, stations
from storage.stations import Station, load, name_key

_STATION = [stations.c[field.name] for field in fields(Station)]
_STANDING = alerts.c.resolved_at.is_(None)


@dataclass(frozen=True)
class Criteria:
    """What makes a station count as at risk of missing its target, and as silent."""

    probability: float
    silent_before: Mapping[str, int]  # by step: a series last seen before this time, less its usual delay, is silent

    def groups(self) -> dict[str, ColumnElement[bool]]:
        own = and_(series.c.station_id == stations.c.id, series.c.step.is_not(None))
        heard = series.c.last_seen + series.c.delay > case(dict(self.silent_before), value=series.c.step)
        # A laboratory or a weather service goes on when the station's own instruments have stopped.
        alerted = stations.c.id.in_(
            select(alerts.c.station_id).where(_STANDING, alerts.c.kind == "silent", alerts.c.station_id.is_not(None))
        )
        groups = {
            "missing": stations.c.exceeds,
            "at_risk": and_(~stations.c.exceeds, stations.c.p_exceed >= self.probability),
            "silent": or_(alerted, and_(~exists().where(own, heard), exists().where(own))),
        }
        return {name: and_(~stations.c.retired, condition) for name, condition in groups.items()}


def one_of_each_standard(connection: Connection) -> list[Station]:
    """A station for each standard and target in use."""
    first = select(func.min(stations.c.id)).group_by(stations.c.standard, stations.c.target)
    return load(connection, list(connection.scalars(first)))


def has_series(connection: Connection, station_id: int | None, parameter: str | None, channel: str | None) -> bool:
    wanted = {"station_id": station_id, "parameter": parameter, "channel": channel}
    query = select(series.c.id).filter_by(**{name: value for name, value in wanted.items() if value is not None})
    return connection.scalar(query.limit(1)) is not None


def counts(connection: Connection, criteria: Criteria) -> dict[str, int]:
    groups = {"stations": ~stations.c.retired, **criteria.groups()}
    query = select(*(func.count(case((condition, 1))).label(name) for name, condition in groups.items()))
    return dict(connection.execute(query.select_from(stations)).mappings().one())


def is_in(connection: Connection, criteria: Criteria, group: str, station_id: int) -> bool:
    query = select(stations.c.id).where(stations.c.id == station_id, criteria.groups()[group])
    return connection.scalar(query) is not None


def worst_first(
    connection: Connection, criteria: Criteria, search: str, group: str, offset: int, limit: int
) -> tuple[list[tuple[Station, bool]], int]:
    """Some of the stations that match, each with whether it is silent, and how many match in all."""
    groups = criteria.groups()
    chosen = [groups[group]] if group else []
    if search:
        named = select(station_names.c.station_id).where(
            station_names.c.key.contains(name_key(search), autoescape=True)
        )
        texts = (column.icontains(search, autoescape=True) for column in stations.c["name", "code", "region"])
        chosen.append(or_(stations.c.id.in_(named), *texts))
    order = [
        stations.c.retired,
        case((groups["missing"], 0), (groups["at_risk"], 1), else_=2),
        func.coalesce(stations.c.grade_rank, -1).desc(),
        func.coalesce(stations.c.p_exceed, -1).desc(),
        stations.c.name,
    ]
    query = select(groups["silent"], *_STATION).where(*chosen).order_by(*order).offset(offset).limit(limit)
    found = [(Station(*cells), bool(silent)) for silent, *cells in connection.execute(query)]
    return found, connection.execute(select(func.count()).select_from(stations).where(*chosen)).scalar_one()


def newest_grades(connection: Connection, station_ids: Collection[int]) -> dict[int, Row[Any]]:
    """The grade forecast of each of these stations that has a current one."""
    table, other = grade_forecasts, grade_forecasts.alias()
    newest = select(func.max(other.c.origin_time)).where(other.c.station_id == stations.c.id).scalar_subquery()
    query = select(table).select_from(stations).join(table).where(table.c.origin_time == newest)
    query = query.where(stations.c.id.in_(station_ids), stations.c.p_exceed.is_not(None))
    with seeking(connection):
        return {row.station_id: row for row in connection.execute(query)}


def open_alerts(
    connection: Connection, station_id: int | None, offset: int, limit: int
) -> list[tuple[Stored, str | None]]:
    """Each one with its station's zone. Those that most need a person come first."""
    state = case({"firing": 0, "acknowledged": 1}, value=alerts.c.state, else_=2)
    order = state, alerts.c.severity != "urgent", (alerts.c.opened_at + 0).desc(), alerts.c.id
    query = select(alerts.c.document, *stations.c["name", "zone"]).select_from(alerts.outerjoin(stations))
    query = query.where(_STANDING)
    query = query if station_id is None else query.where(alerts.c.station_id == station_id)
    found = connection.execute(query.order_by(*order).offset(offset).limit(limit))
    return [(Stored(document, name), zone) for document, name, zone in found]


def count_open_alerts(connection: Connection) -> int:
    return connection.execute(select(func.count()).where(_STANDING)).scalar_one()


def firing_at(connection: Connection, station_ids: Collection[int]) -> dict[int, int]:
    query = select(alerts.c.station_id, func.count()).where(_STANDING, alerts.c.state != "pending")
    return dict(
        connection.execute(query.where(alerts.c.station_id.in_(station_ids)).group_by(alerts.c.station_id)).all()
    )


def last_imports(connection: Connection, refused: bool, limit: int) -> list[Row[Any]]:
    chosen = imports.c.error.is_not(None) if refused else imports.c.error.is_(None)
    return list(connection.execute(select(imports).where(chosen).order_by(imports.c.id.desc()).limit(limit)))
