"""POST /api/v1/readings: readings that stations and scripts send."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from daemon.clock import Clock
from daemon.ingest.intake import Arrival, take
from daemon.settings.model import Settings
from daemon.web.access import authorise
from forecasting.errors import InputError
from storage.database import Database

MAX_BYTES = 32 << 20


def push_router(database: Database, settings: Settings, clock: Clock) -> APIRouter:
    router = APIRouter()

    async def body(request: Request) -> bytes:
        authorise(settings, request)
        content = bytearray()
        async for part in request.stream():
            content += part
            if len(content) > MAX_BYTES:
                raise HTTPException(413, f"The body is larger than {MAX_BYTES >> 20} MB, which is the limit.")
        return bytes(content)

    @router.post("/api/v1/readings")
    async def post_readings(content: Annotated[bytes, Depends(body)]) -> dict[str, Any]:
        try:
            receipt = await run_in_threadpool(take, database, settings, Arrival(content, "post", "http"), clock.now())
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        return {"import": receipt.import_id, **receipt.outcomes}

    return router
