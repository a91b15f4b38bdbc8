"""Pure computation: no database, network, clock or settings file."""
