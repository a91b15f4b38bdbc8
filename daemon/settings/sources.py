"""Where readings come from, besides the inbox."""

from daemon.settings.section import Section


class Sources(Section):
    pass
