"""The metrics, read from the database at each scrape. docs/metrics.md describes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Connection

from forecasting.alerts.state import Kind, Severity
from storage import alerts, imports, jobs, scores, stations
from storage.database import Database

# Metric, column, help.
ERRORS = [
    ("forecast_mae", "mae", "Mean absolute error of the median over recent origins, in the parameter's unit."),
    ("forecast_rmse", "rmse", "Root mean square error of the median over recent origins."),
    ("forecast_bias", "bias", "Mean of forecast minus observed over recent origins."),
    ("forecast_skill", "skill", "1 - MAE / persistence's MAE over recent origins, averaged over series."),
    ("forecast_coverage_ratio", "coverage", "Share of recent observations between q05 and q95; 0.9 is right."),
    ("forecast_absolute_error_total", "absolute", "Sum of the absolute errors of all scored forecasts."),
    ("forecasts_scored_total", "count", "Forecast values that have been scored."),
]
STATIONS = [
    ("station_exceedance_probability", "p_exceed", "Highest chance, at any lead, of being worse than the target."),
    ("station_forecast_skill", "skill", "The ensemble's recent skill, averaged over the station's series."),
    ("last_reading_timestamp_seconds", "last_seen", "Time of the station's newest reading."),
]
JOBS = [
    ("job_duration_seconds", "duration", "Length of the job's last pass that had work to do."),
    ("job_failures_total", "failures", "Passes, stations and files on which the job failed."),
    ("job_last_success_timestamp_seconds", "last_success", "When the job last finished a pass."),
]


@dataclass(frozen=True)
class DatabaseCollector:
    database: Database

    def collect(self) -> list[Metric]:
        with self.database.read() as connection:
            return [*_errors(connection), *_stations(connection), *_operations(connection)]


def _family(
    name: str, text: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float | None]]
) -> Metric:
    """A value that is not defined has no sample."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"limnocast_{name}", text, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


def _errors(connection: Connection) -> Iterator[Metric]:
    rows = [([row[label] for label in scores.LABELS], row) for row in scores.summaries(connection)]
    for name, column, text in ERRORS:
        yield _family(name, text, scores.LABELS, ((labels, row[column]) for labels, row in rows))


def _stations(connection: Connection) -> Iterator[Metric]:
    known = stations.load(connection)
    grades = (([each.name], each.grade_rank + 1) for each in known if each.grade_rank is not None)
    yield _family("station_grade", "Observed grade: 1 for I to 5 for V, and 6 for worse than V.", ["station"], grades)
    for name, column, text in STATIONS:
        yield _family(name, text, ["station"], (([each.name], getattr(each, column)) for each in known))


def _operations(connection: Connection) -> Iterator[Metric]:
    firing = dict.fromkeys(product(get_args(Kind), get_args(Severity)), 0) | alerts.count_firing(connection)
    yield _family("alerts_firing", "Alerts that are firing or acknowledged.", ["kind", "severity"], firing.items())
    totals = (([source, outcome], count) for source, outcome, count in imports.totals(connection))
    yield _family("readings_total", "Readings received, by what became of them.", ["source", "outcome"], totals)
    states = jobs.load(connection)
    for name, column, text in JOBS:
        yield _family(name, text, ["job_name"], (([job.name], getattr(job, column)) for job in states))
