"""Makes kernels of the array operations that `xp` notes inside `accel.fuse`.

`scope` runs the notes by a plan from `plans`. To make one, `postponing` picks the notes that can go on waiting, `graph`
turns them all into nodes, `storing` chooses those that go to memory, `lowering` gives each of these an expression,
`grouping` joins them into kernels, and `maps` and `reductions` write those in the kernel language.
"""
