"""Series that are computed from others."""

from daemon.settings.section import Section


class Derived(Section):
    pass
