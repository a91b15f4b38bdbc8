"""The files of `forecast --plot` and `backtest --report`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from daemon.charts import accuracy
from daemon.charts.chart import Chart
from daemon.charts.documents import document, seconds
from daemon.charts.outlooks import Fan, Subject, fan_chart, strip
from daemon.charts.words import Words
from forecasting.archive import Archive
from forecasting.backtest import Scorer
from forecasting.forecasts import Forecast
from forecasting.grading.forecast import GradeForecast
from forecasting.grading.objectives import Objective
from forecasting.history import SeriesKey
from forecasting.parameters import describe
from forecasting.readings import SERIES_COLUMNS
from forecasting.scores import summarise
from forecasting.steps import STEPS
from forecasting.verification import brier_sums, warning_sums

# These keep the file small enough to mail.
MOST_SERIES = 60
MOST_BACKTEST_SERIES = 24
HORIZONS_BACK = 4


@dataclass(frozen=True, eq=False)
class Source:
    """The file that was forecast."""

    name: str
    archive: Archive
    objective: Objective
    zoneless: bool
    say: Words

    def zone(self, station: str) -> tzinfo | None:
        return None if self.zoneless else self.archive.zones[station]

    def chart(self, forecasts: Sequence[Forecast], horizons_back: int) -> Chart:
        """One series' forecasts, over what was observed before them and during them."""
        key, step, horizon = forecasts[0].key, forecasts[0].step, len(forecasts[0].quantiles)
        zone, whole = self.archive.zones[key.station], self.archive.series(step)[key]
        first = forecasts[0].origin - horizons_back * max(horizon, step.horizon)
        observed = whole.between(first, forecasts[-1].origin + horizon)
        fans = [Fan(seconds(step.starts(f.origin + 1 + np.arange(horizon), zone)), f.quantiles) for f in forecasts]
        subject = Subject(whole.parameter, key.channel, self.objective, self.zone(key.station))
        return fan_chart(subject, seconds(step.starts(observed.steps, zone)), observed.values, fans, self.say)


def forecast_html(source: Source, forecasts: Sequence[Forecast], grades: Sequence[GradeForecast], model: str) -> str:
    """One model's forecasts. The stations most likely to miss their target come first."""
    say, objective, graded = source.say, source.objective, {each.station: each for each in grades}
    risks = {name: float(each.p_exceed.max()) for name, each in graded.items()}
    ordered = sorted(forecasts, key=lambda each: (-risks.get(each.key.station, -1), each.key))
    stations: dict[str, dict[str, Any]] = {}
    for forecast in ordered[:MOST_SERIES]:
        name = forecast.key.station
        if name not in stations:
            stations[name] = {"zone": source.zone(name), "chance": risks.get(name), "strip": [], "charts": []}
            if own := graded.get(name):
                starts = own.step.starts(own.origin + 1 + np.arange(len(own.ranks)), source.archive.zones[name])
                names = [own.grades[rank] for rank in own.ranks]
                stations[name]["strip"] = strip(objective, seconds(starts).tolist(), names, own.p_exceed.tolist(), say)
        stations[name]["charts"].append(source.chart([forecast], HORIZONS_BACK))
    target = say.term("grades", objective.grades[objective.target])
    lead = say("forecast_lead", model=say.term("models", model), standard=objective.standard.title, target=target)
    title, left_out = say("forecast_title", file=source.name), len(ordered[MOST_SERIES:])
    return document("forecast.html", title, say.code, lead=lead, stations=stations, left_out=left_out)


@dataclass(eq=False)
class BacktestReport:
    """Keeps of each round only what it will draw."""

    source: Source
    model: str
    _by_origin: list[pd.DataFrame] = field(default_factory=list)
    _drawn: dict[SeriesKey, list[Forecast]] = field(default_factory=lambda: defaultdict(list))
    _keys: set[SeriesKey] = field(default_factory=set)

    def add(self, forecasts: Sequence[Forecast]) -> None:
        if not forecasts:
            return
        scorer, zones = Scorer(self.source.archive), self.source.archive.zones
        scorer.add(forecasts)
        examples = {forecast.step.name: forecast for forecast in forecasts}
        times = {name: f.step.start(f.origin, zones[f.key.station]).timestamp() for name, f in examples.items()}
        scores = summarise(scorer.sums(), ["step", "parameter", "model"], SERIES_COLUMNS)
        self._by_origin.append(scores.assign(x=scores["step"].map(times)))
        for forecast in forecasts:
            self._keys.add(forecast.key)
            if forecast.model == self.model and (
                forecast.key in self._drawn or len(self._drawn) < MOST_BACKTEST_SERIES
            ):
                self._drawn[forecast.key].append(forecast)

    def html(self, sums: pd.DataFrame, pairs: Sequence[pd.DataFrame], threshold: float) -> str:
        say, sections = self.source.say, []
        zone = self.source.zone(min(self.source.archive.zones))
        for (step, name), own in sums.groupby(["step", "parameter"]):
            parameter, timed = describe(str(name)), pd.concat(self._by_origin)
            timed = timed[(timed["step"] == step) & (timed["parameter"] == name)]
            over_time = accuracy.over_time(timed, parameter.unit, zone, f"{say('by_origin')} · {say.zone(zone)}", say)
            by_lead = accuracy.by_lead(summarise(own, ["model", "lead"], SERIES_COLUMNS), parameter.unit, say)
            drawn = {
                key: [each for each in forecasts if each.step == STEPS[str(step)]]
                for key, forecasts in self._drawn.items()
                if key.parameter == name
            }
            sections.append(
                {
                    "title": f"{say.parameter(parameter)} · {step}",
                    "unit": parameter.unit,
                    "models": accuracy.in_model_order(summarise(own, ["model"], SERIES_COLUMNS)).to_dict("records"),
                    "charts": list(zip(over_time, by_lead, strict=True)),
                    "series": [(key.station, self.source.chart(made, 1)) for key, made in drawn.items() if made],
                }
            )
        return document(
            "backtest.html",
            say("backtest_title", file=self.source.name),
            say.code,
            lead=say("backtest_lead", origins=len(self._by_origin)),
            sections=sections,
            warnings=_warnings(pairs, threshold),
            threshold=threshold,
            left_out=len(self._keys) - len(self._drawn),
        )


def _warnings(parts: Sequence[pd.DataFrame], threshold: float) -> dict[str, Any]:
    if not sum(map(len, parts)):
        return {"count": 0}
    pairs = pd.concat(parts)
    means = {name: total / len(pairs) for name, total in brier_sums(pairs).items()}
    return means | {"count": len(pairs)} | {str(n): v for n, v in warning_sums(pairs, [threshold]).iloc[0].items()}
