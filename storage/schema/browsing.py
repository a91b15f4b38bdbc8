"""Indexes that only the page and the API need."""

from sqlalchemy import Index

from storage.schema.alerts import alerts
from storage.schema.forecasts import grade_forecasts
from storage.schema.readings import imports

Index("ix_grade_forecasts_origin_time", grade_forecasts.c.station_id, grade_forecasts.c.origin_time)
Index("ix_alerts_opened_at", alerts.c.opened_at, alerts.c.id)
_refused = imports.c.error.is_not(None)
Index("ix_imports_refused", imports.c.id, sqlite_where=_refused, postgresql_where=_refused)
