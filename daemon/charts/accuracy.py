"""Scores as charts: each model against persistence, over time and by lead."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import tzinfo
from itertools import cycle

import numpy as np
import pandas as pd

from daemon.charts.chart import Chart, Level, Line, with_gaps
from daemon.charts.words import Words
from forecasting.scores import LEAD_GROUPS
from forecasting.settings import ENSEMBLE, MODELS

NOMINAL_COVERAGE = 0.9
OTHER_STYLES = [f"other{number}" for number in range(6)]
SCORES = ("mae", "skill", "coverage")


def by_lead(scores: pd.DataFrame, unit: str, say: Words) -> list[Chart]:
    """A chart for each of SCORES, from rows that also have model and lead."""
    leads = [lead for lead in LEAD_GROUPS if lead in set(scores["lead"])]
    rows = scores.assign(x=[float(leads.index(lead)) for lead in scores["lead"]])
    return [
        replace(chart, categories=leads, x_title=say("steps_ahead"))
        for chart in _charts(rows, unit, say, lambda score: say("by_lead", score=say(score)))
    ]


def over_time(scores: pd.DataFrame, unit: str, zone: tzinfo | None, caption: str, say: Words) -> list[Chart]:
    """The same from rows that have model and x, a time."""
    charts = _charts(scores, unit, say, lambda score: say("over_time", score=say(score)))
    return [replace(chart, zone=zone, x_title=caption) for chart in charts]


def in_model_order(scores: pd.DataFrame) -> pd.DataFrame:
    places = {name: place for place, name in enumerate(MODELS)}
    return scores.iloc[np.argsort([places.get(name, len(places)) for name in scores["model"]], kind="stable")]


def _charts(rows: pd.DataFrame, unit: str, say: Words, title: Callable[[str], str]) -> Iterator[Chart]:
    models, x = rows["model"].to_numpy(dtype=object), rows["x"].to_numpy(dtype=float)
    order = np.argsort(x, kind="stable")
    own = {model: order[models[order] == model] for model in in_model_order(rows)["model"].unique()}
    styles = _styles(own)
    levels = {"skill": [Level(say("as_persistence"), 0)], "coverage": [Level(say("aim"), NOMINAL_COVERAGE)]}
    for score in SCORES:
        values = rows[score].to_numpy(dtype=float)
        lines = [
            Line(say.term("models", model), *with_gaps(x[places], values[places]), styles[model])
            for model, places in own.items()
            if (score, model) != ("skill", "persistence")
        ]
        shares = score != "mae"
        yield Chart(title(score), lines, "" if shares else unit, levels=levels.get(score, ()), shares=shares)


def _styles(models: Collection[str]) -> dict[str, str]:
    """A usual model looks the same in every chart. Any other takes a style that is free, while there is one."""
    members = [name for name in MODELS if name not in (ENSEMBLE, "persistence")]
    styles = {ENSEMBLE: "forecast", "persistence": "reference"} | dict(zip(members, cycle(OTHER_STYLES)))
    free = sorted(OTHER_STYLES, key=lambda style: style in [styles.get(model) for model in models])
    return styles | dict(zip((model for model in models if model not in styles), cycle(free)))
