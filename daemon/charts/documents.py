"""HTML from templates, and charts as one file that can be mailed."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from daemon.charts.chart import Chart, Line, Ribbon, with_gaps
from daemon.charts.drawing import lay_out
from daemon.charts.words import exact, number, percent, when, words
from forecasting.arrays import Floats

PANEL_STYLES = ("observed", "forecast", "other0", "other1", "other2", "other3", "other4", "other5")


def templates(*packages: str) -> Environment:
    """The charts' templates, and those of some other packages. Whatever they are given is escaped."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.auto_reload = False
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {"number": number, "exact": exact, "percent": percent, "when": when}
    environment.globals["lay_out"] = lay_out
    return environment


@cache
def asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def document(template: str, title: str, language: str = "en", **content: Any) -> str:
    """A page that holds its own styles and script. Its policy admits those two, and nothing from outside."""
    style, script = asset("base.css") + asset("charts.css"), asset("readout.js")
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    page = templates().get_template(template)
    return page.render(title=title, say=words(language), style=style, script=script, policy=policy, **content)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    times: Any  # anything that makes a DatetimeIndex, in order; the zone that they carry is shown and named
    lines: Mapping[str, Any]  # values at those times by name; NaN is a gap
    unit: str = ""
    interval: tuple[str, Any, Any] | None = None  # its name, its lows and its highs
    points: Sequence[str] = ()  # the names of lines that are drawn as marks alone


def panels_html(title: str, panels: Sequence[Panel], note: str = "", language: str = "en") -> str:
    """Line charts, one above the other on one time axis."""
    times = [pd.DatetimeIndex(panel.times) for panel in panels]
    xs = [seconds(each) for each in times]
    every = np.concatenate([np.empty(0), *xs])
    span = (float(every.min()), float(every.max())) if len(every) else None
    charts = []
    for panel, index, x in zip(panels, times, xs, strict=True):
        lines = [
            Line(name, *with_gaps(x, y), PANEL_STYLES[n % len(PANEL_STYLES)], name not in panel.points)
            for n, (name, y) in enumerate(panel.lines.items())
        ]
        ribbons = []
        if panel.interval:
            name, lows, highs = panel.interval
            ribbons.append(Ribbon(name, *with_gaps(x, lows), with_gaps(x, highs)[1]))
        charts.append(Chart(panel.title, lines, panel.unit, ribbons, zone=index.tz, span=span))
    return document("panels.html", title, language, charts=charts, note=note)


def seconds(times: Any) -> Floats:
    index = pd.DatetimeIndex(times)
    return (index.tz_convert(UTC).tz_localize(None) if index.tz else index).to_numpy("M8[s]").astype(float)
