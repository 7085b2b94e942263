"""The kernel language as Python sees it: its intrinsics, helpers and vectors, and the reading of source."""
