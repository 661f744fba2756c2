"""Pure functions from observations and operations to conclusions. No files, no processes."""
