"""Turns a series' window into what the models learn from."""
