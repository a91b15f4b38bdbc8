"""How the daemon itself is doing, and the alerts that wait for a person."""

import time
from typing import Any

from daemon.web.pages.visit import Visit
from storage import browsing, jobs, outbox, sources

ALERTS_A_PAGE = 25
IMPORTS_SHOWN = 12


def operations_page(visit: Visit, page: int) -> dict[str, Any]:
    connection = visit.connection
    return {
        "alerts": visit.alerts(ALERTS_A_PAGE, (page - 1) * ALERTS_A_PAGE),
        "page": page,
        "pages": -(-browsing.count_open_alerts(connection) // ALERTS_A_PAGE),
        "jobs": jobs.load(connection),
        "sources": sources.load(connection),
        "receivers": outbox.receiver_states(connection),
        "receipts": browsing.last_imports(connection, False, IMPORTS_SHOWN),
        "refusals": browsing.last_imports(connection, True, IMPORTS_SHOWN),
        "real_now": time.time(),  # jobs and sources keep the real time, whatever the daemon's clock says
    }
