"""Which GPUs there are, which is which, and which to take."""
