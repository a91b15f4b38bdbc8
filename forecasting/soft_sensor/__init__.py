"""Estimates of a parameter that is costly to measure, from those that are cheap."""
