"""A histogram of bytes. Each group counts in shared memory, where atomics are cheap, and adds its counts at the end."""

import argparse

import numpy as np

import accel
from accel import Array, xp

BINS = 256


@accel.kernel
def count_bytes(data: Array, counts: Array) -> None:
    own = accel.local_id(0)
    partial = accel.shared(BINS, counts.dtype)
    for k in accel.unroll(range(0, BINS, accel.group_size(0))):
        partial[own + k] = 0
    accel.barrier()
    for i in range(accel.global_id(0), len(data), accel.grid_size(0)):
        accel.atomic_add(partial, data[i], 1)
    accel.barrier()
    for k in accel.unroll(range(0, BINS, accel.group_size(0))):
        accel.atomic_add(counts, own + k, partial[own + k])


def add_counts(data: Array, counts: Array) -> None:
    """A group has a thread for each bin, or on a small device for every fourth."""
    device = data.backend.device
    count_bytes.over(groups=8 * device.compute_units, group=BINS if device.max_group_size >= BINS else 64)(data, counts)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    counts = xp.zeros(BINS, dtype=xp.int32)
    add_counts(accel.asarray(np.frombuffer(b"abracadabra", np.uint8)), counts)
    print({chr(byte): count for byte, count in enumerate(counts.to_numpy().tolist()) if count})


if __name__ == "__main__":
    main()
