"""The network: its stations, worst first."""

from typing import Any

from daemon.cycle.windows import load_sites
from daemon.web.pages.series import leading_series, outlook
from daemon.web.pages.visit import Visit
from forecasting.steps import STEPS
from storage import browsing

STATIONS_A_PAGE = 50
ALERTS_SHOWN = 5
SILENT_SHOWN = 6


def criteria(visit: Visit) -> browsing.Criteria:
    rules = visit.settings.alerts
    return browsing.Criteria(
        rules.forecast_probability,
        # A step is dated at its start, and is missed only once it is over.
        {name: visit.now - (rules.silent_steps + 1) * step.seconds for name, step in STEPS.items()},
    )


def network_page(visit: Visit, search: str, group: str, page: int) -> dict[str, Any]:
    connection, judged = visit.connection, criteria(visit)
    found, total = browsing.worst_first(
        connection, judged, search, group, (page - 1) * STATIONS_A_PAGE, STATIONS_A_PAGE
    )
    ids = [station.id for station, _ in found]
    grades, counts = browsing.newest_grades(connection, ids), browsing.counts(connection, judged)
    rows = [(visit.standing(station, grades.get(station.id)), silent) for station, silent in found]
    silent = browsing.worst_first(connection, judged, "", "silent", 0, SILENT_SHOWN)[0] if counts["silent"] else []
    worst = None
    if rows:
        site = load_sites(connection, ids[:1])[ids[0]]
        if each := leading_series(visit, site, rows[0][0]):
            worst = site.name, outlook(visit, site, each, small=True)
    return {
        "rows": rows,
        "firing": browsing.firing_at(connection, ids),
        "counts": counts | {"alerts": browsing.count_open_alerts(connection)},
        "alerts": visit.alerts(ALERTS_SHOWN),
        "silent": [station for station, _ in silent],
        "worst": worst,
        "search": search,
        "group": group,
        "page": page,
        "pages": -(-total // STATIONS_A_PAGE),
    }
