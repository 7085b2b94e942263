"""From `kernel.over(grid)(arguments)` to work in a queue."""
