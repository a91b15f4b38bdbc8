"""Keeping the network in order: station lists, and renaming, merging and retiring."""
