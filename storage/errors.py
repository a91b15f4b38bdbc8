"""The storage error that a user can put right."""


class UnusableDatabase(Exception):
    """The database is absent, foreign, too new or in use. The message says which, and what to do."""
