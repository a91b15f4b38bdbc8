"""A file for each command, with a Typer named `app`. Each imports what is heavy only when it runs."""
