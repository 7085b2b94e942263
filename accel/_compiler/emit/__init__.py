"""From the IR to text: C in any dialect, and the IR's own listing."""
