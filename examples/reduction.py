"""A sum in three stages: each thread adds up its share, each group its threads, and one atomic the groups."""

import argparse

import accel
from accel import Array, xp


@accel.kernel
def add_up(x: Array, total: Array) -> None:
    thread = accel.local_id(0)
    value = 0
    for i in range(accel.global_id(0), len(x), accel.grid_size(0)):
        value += x[i]
    value = accel.subgroup_sum(value)
    partial = accel.shared(accel.group_size(0) // 32, x.dtype)
    if thread % 32 == 0:
        partial[thread // 32] = value
    accel.barrier()
    if thread == 0:
        accel.atomic_add(total, 0, sum(partial))


def add_sum(x: Array, total: Array) -> None:
    """Add the sum of `x` to `total[0]`. Threads loop over `x`, so the groups need only fill the device."""
    device = x.backend.device
    add_up.over(groups=8 * device.compute_units, group=min(256, device.max_group_size))(x, total)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    accel.add_backend_argument(parser)
    parser.parse_args(arguments)
    total = xp.zeros(1, dtype=xp.float32)
    add_sum(xp.arange(1, 1001, dtype=xp.float32), total)
    print(f"1 + 2 + ... + 1000 = {total.to_numpy()[0]:g}")


if __name__ == "__main__":
    main()
