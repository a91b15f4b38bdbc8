"""2,000 stations post within a few seconds while a cycle runs. Is each stored, or told when to retry?

    uv run python benchmarks/posting.py [--stations 2000] [--within 3]

Starts the real daemon on loopback in a temporary folder. Each station has a connection of its own and obeys
Retry-After. Exits with 1 if a post got any other answer, or if an acknowledged reading is not in the database.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

USUAL = {
    "water_temperature": 18.0,
    "ph": 7.5,
    "dissolved_oxygen": 8.0,
    "conductivity": 400.0,
    "turbidity": 12.0,
    "permanganate_index": 3.0,
    "ammonia_nitrogen": 0.3,
    "total_phosphorus": 0.05,
    "total_nitrogen": 0.6,
}
OLD_STATIONS, STEPS = 100, 500  # whose history keeps the cycle busy
LIMNOCAST = str(Path(sys.executable).with_name("limnocast"))


def history(now: pd.Timestamp) -> pd.DataFrame:
    chance = np.random.default_rng(0)
    times = pd.date_range(end=now.floor("4h"), periods=STEPS, freq="4h")
    index = pd.MultiIndex.from_product([[f"old {n}" for n in range(OLD_STATIONS)], times], names=["station", "time"])
    return pd.DataFrame({name: chance.normal(usual, usual / 50, len(index)) for name, usual in USUAL.items()}, index)


def ask(folder: Path, query: str) -> int:
    with closing(sqlite3.connect(folder / "limnocast.db")) as connection:
        return int(connection.execute(query).fetchone()[0])


async def post(port: int, token: str, body: bytes) -> tuple[int, int | None]:
    """The status, and Retry-After. By hand, since an HTTP library would take more of the cores than the daemon."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /api/v1/readings HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\nConnection: close"
    writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    first, *lines = (await reader.read()).partition(b"\r\n\r\n")[0].decode().lower().splitlines()
    writer.close()
    pause = dict(line.split(": ", 1) for line in lines).get("retry-after")
    return int(first.split()[1]), int(pause) if pause else None


async def flood(folder: Path, port: int, token: str, stations: int, within: float, now: pd.Timestamp) -> bool:
    first_answers, others, waits, began = Counter[str](), Counter[str](), list[float](), time.monotonic()

    async def station(name: str, delay: float, values: dict[str, float]) -> None:
        readings = [{"station": name, "time": now.isoformat(), "parameter": p, "value": v} for p, v in values.items()]
        await asyncio.sleep(delay)
        for attempt in range(100):
            sent = time.monotonic()
            try:
                status, pause = await asyncio.wait_for(post(port, token, json.dumps(readings).encode()), 60)
                answer = "stored" if status == 200 else "told to retry" if pause else f"status {status}"
            except (OSError, ValueError) as error:
                answer, pause = type(error).__name__, None
            waits.append(time.monotonic() - sent)
            first_answers[answer] += not attempt
            if not pause:
                others[answer] += 1
                return
            await asyncio.sleep(pause)

    async def spill() -> float:
        """Comes through the inbox in the thick of it."""
        await asyncio.sleep(within / 2)
        written, count = (
            time.monotonic(),
            "SELECT count(*) FROM alerts WHERE station_id = (SELECT id FROM stations WHERE name = 'spill')",
        )
        (folder / "inbox/spill.csv").write_text(f"station,time,ammonia_nitrogen\nspill,{now.isoformat()},25\n")
        while not await asyncio.to_thread(ask, folder, count) and time.monotonic() < written + 120:
            await asyncio.sleep(0.1)
        return time.monotonic() - written

    chance, alert = random.Random(0), asyncio.create_task(spill())
    await asyncio.gather(*(station(f"new {n}", chance.uniform(0, within), USUAL) for n in range(stations)))
    seconds = time.monotonic() - began
    stored = ask(folder, "SELECT count(*) FROM readings JOIN imports ON imports.id = import_id WHERE source = 'http'")
    print(f"first answers: {dict(+first_answers)}; last answers: {dict(others)}")
    print(f"an answer took {np.median(waits):.2f} s at the median and {max(waits):.1f} s at most; {len(waits):,} posts")
    print(f"{stored:,} of {stations * len(USUAL):,} readings were stored after {seconds:.0f} s")
    print(f"a spill put in the inbox meanwhile opened its alert after {await alert:.1f} s")
    return others == {"stored": stations} and stored == stations * len(USUAL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stations", type=int, default=2000)
    parser.add_argument("--within", type=float, default=3, help="seconds")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token, now = secrets.token_hex(16), pd.Timestamp.now("UTC").floor("s")
    environment = {name: text for name, text in os.environ.items() if not name.startswith("LIMNOCAST_")}
    environment |= {"LIMNOCAST_LISTEN": f"127.0.0.1:{port}", "LIMNOCAST_TOKEN": token}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "limnocast.toml").write_text("[inbox]\nsettle_seconds = 0\n")
        history(now).round(3).to_csv(folder / "history.csv")
        subprocess.run([LIMNOCAST, "ingest", "history.csv"], cwd=folder, env=environment, check=True, stdout=sys.stderr)
        with subprocess.Popen([LIMNOCAST, "run"], cwd=folder, env=environment) as daemon:
            try:
                while daemon.poll() is None and not ask(folder, "SELECT count(*) FROM series WHERE step IS NOT NULL"):
                    time.sleep(0.2)
                time.sleep(1)
                unissued = "SELECT count(*) FROM series WHERE hindcasts < 30 AND first_time < last_time"
                print(f"{ask(folder, unissued):,} series wait for the cycle as the posts begin")
                sound = asyncio.run(flood(folder, port, token, arguments.stations, arguments.within, now))
                print(f"{ask(folder, unissued):,} still do")
            finally:
                daemon.terminate()
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
