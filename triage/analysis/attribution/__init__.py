"""Names a kernel on one ground, or says why none holds. Each ground has a file."""
