from daemon.service import Service, Tally


def deliver(service: Service, tally: Tally) -> None:
    pass
