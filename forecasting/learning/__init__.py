"""Kernels, solvers and decompositions on plain arrays. They know nothing of stations or time."""
