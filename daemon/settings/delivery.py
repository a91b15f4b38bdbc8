"""Who is told of alerts, and how."""

from daemon.settings.section import Section


class Delivery(Section):
    pass
