from daemon.service import Service, Tally


def watch(service: Service, tally: Tally) -> None:
    pass
