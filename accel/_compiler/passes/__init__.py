"""Analyses and rewrites of the IR, which fit a kernel to one target."""
