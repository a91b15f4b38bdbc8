"""Which stored readings an import brought again. A series' times are packed, as feeds repeat much of what they send."""

import zlib

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, insert, select

from storage.schema.readings import confirmations, imports

Seconds = NDArray[np.int64]


def add(connection: Connection, import_id: int, series_ids: NDArray[np.int64], times: Seconds) -> None:
    """Of rows sorted by series and time."""
    ids, starts = np.unique(series_ids, return_index=True)
    rows = [
        {
            "series_id": each,
            "import_id": import_id,
            "times": zlib.compress(np.diff(own, prepend=0).astype("<i8").tobytes(), 1),
        }
        for each, own in zip(ids.tolist(), np.split(times, starts[1:]), strict=True)
    ]
    connection.execute(insert(confirmations), rows)


def after(connection: Connection, series_id: int, import_id: int) -> list[tuple[int, Seconds]]:
    """The later imports that still stand, oldest first, with the times that each confirmed in a series."""
    query = select(confirmations.c.import_id, confirmations.c.times).join(imports).order_by(confirmations.c.import_id)
    query = query.where(confirmations.c.series_id == series_id, confirmations.c.import_id > import_id)
    rows = connection.execute(query.where(imports.c.undone_at.is_(None)))
    return [(later, np.cumsum(np.frombuffer(zlib.decompress(packed), "<i8"))) for later, packed in rows]
