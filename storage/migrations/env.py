"""Run by Alembic, inside the transaction that storage.migrations.upgrade was given."""

from alembic import context

from storage.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
