"""The error that a user can put right."""


class InputError(Exception):
    """A file, option or setting cannot be used. The message says where, what, and what to do."""
