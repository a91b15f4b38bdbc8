from daemon.service import Service, Tally


def derive(service: Service, tally: Tally) -> None:
    pass
