"""Arrays as storage: their layout, views, allocation and overlap. `accel.xp` gives them their operations."""
