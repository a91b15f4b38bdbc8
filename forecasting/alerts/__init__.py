"""The alert state machine. Time is passed in and state is passed back, so the daemon and backtests share it."""
