from accel.testing.conformance import *  # noqa: F403
