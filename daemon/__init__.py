"""Everything that meets the outside: commands, settings, files, the clock and HTTP."""
