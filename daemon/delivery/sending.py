"""The deliver job. Each receiver has a thread of its own, so that one that hangs holds up no other."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from daemon.delivery.courier import LONGEST_REST_SECONDS, LONGEST_RETRY_SECONDS, Courier, needs_refresh
from daemon.delivery.routing import route
from daemon.service import Service, Tally
from storage import outbox
from storage.outbox import ReceiverState

LOOK_SECONDS = 0.25
EVER = 2**62


def deliver(service: Service, tally: Tally) -> None:
    """A pass lasts while any receiver is busy, and meanwhile keeps handing new messages to the others."""
    if service.clock.simulated:
        return
    busy: dict[str, tuple[Courier, Future[str | None]]] = {}
    with ThreadPoolExecutor(max(1, len(service.settings.delivery.receivers)), "deliver") as threads:
        while True:
            service.checkpoint()
            # Failing receivers must not keep a pass going by turns.
            may_retry = bool(busy.keys() - tally.failures.keys())
            for courier in _due(service):
                name = courier.state.name
                if name not in busy and (may_retry or name not in tally.failures):
                    busy[name] = courier, threads.submit(courier.turn)
            if not busy:
                return
            wait([future for _, future in busy.values()], LOOK_SECONDS, FIRST_COMPLETED)
            for name in [name for name, (_, future) in busy.items() if future.done()]:
                courier, future = busy.pop(name)
                tally.done += courier.sent
                if why := future.result():
                    tally.failures[name] = why


def _due(service: Service) -> Iterator[Courier]:
    delivery, now = service.settings.delivery, service.clock.now()
    with service.database.read() as connection:
        waiting = outbox.due_receivers(connection, now)
        # Put off by a clock that has since been set back.
        stranded = outbox.due_receivers(connection, EVER) - outbox.due_receivers(
            connection, now + LONGEST_RETRY_SECONDS
        )
    if outbox.UNROUTED in waiting or stranded:
        with service.database.write() as connection:
            for name in stranded:
                outbox.hasten(connection, name)
            route(connection, delivery, now)
            waiting = outbox.due_receivers(connection, now)
    if not any(name in waiting or to.alertmanager for name, to in delivery.receivers.items()):
        return
    with service.database.read() as connection:
        states = {state.name: state for state in outbox.receiver_states(connection)}
        waiting = {name for name in waiting if outbox.ready(connection, name, now, 1)}
    for name, to in delivery.receivers.items():
        state = states.get(name, ReceiverState(name))
        resting = 0 < state.rests_until - now <= LONGEST_REST_SECONDS
        if not resting and (name in waiting or needs_refresh(to, state, now)):
            yield Courier(service, to, state)
