"""Gradients of whole programs: the tape, the rules of `xp`, and the way into PyTorch and JAX."""
