"""Damaged files for every reader, which must give a result or an InputError.

pytest tries a few. For long runs, see `python -m tests.fuzz --help`.
"""
