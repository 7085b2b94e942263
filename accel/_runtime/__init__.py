"""Backends as the core sees them: their choice, their queues, and what observes those."""
