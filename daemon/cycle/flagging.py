from daemon.service import Service, Tally


def flag(service: Service, tally: Tally) -> None:
    pass
