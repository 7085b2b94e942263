"""NumPy's own functions on accel's arrays, with NumPy's signatures and dtypes, written on `xp`.

A function here raises `TypeError` or `ValueError` for what it does not cover, and `dispatch` then leaves the call to NumPy.
"""
