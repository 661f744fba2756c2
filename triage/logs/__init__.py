"""Bytes to lines, to observations, to runs. Nothing here gives a verdict."""
