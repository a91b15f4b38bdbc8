"""The routes."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from sqlalchemy.exc import SQLAlchemyError

from daemon.clock import Clock
from daemon.settings.model import Settings
from daemon.web.access import authorise
from daemon.web.metrics import DatabaseCollector
from daemon.web.push import push_router
from storage import jobs
from storage.database import Database


def make_app(database: Database, settings: Settings, clock: Clock) -> FastAPI:
    def guard(request: Request) -> None:
        authorise(settings, request)

    # FastAPI's own documentation pages would pass the guard by, and load scripts from outside.
    app = FastAPI(title="limnocast", dependencies=[Depends(guard)], openapi_url=None)

    @app.get("/")
    def home() -> Response:
        return RedirectResponse("metrics")

    @app.api_route("/metrics", methods=["GET", "HEAD"])
    def metrics() -> Response:
        return Response(generate_latest(DatabaseCollector(database)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    def health() -> Response:
        try:
            with database.read() as connection:
                failing = [job.name for job in jobs.load(connection) if job.failing]
        except SQLAlchemyError:
            failing = ["database"]
        return JSONResponse({"status": "failing" if failing else "ok", "failing": failing}, 503 if failing else 200)

    app.include_router(push_router(database, settings, clock))
    return app
