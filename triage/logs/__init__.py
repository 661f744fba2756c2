"""Bytes to lines to observations. Nothing here gives a verdict."""
