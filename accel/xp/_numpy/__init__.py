"""NumPy's own functions on accel's arrays, with NumPy's signatures and dtypes, written on `xp`.

What a function here does not cover is a `TypeError` or `ValueError`, and `dispatch` then leaves the call to NumPy.
"""
