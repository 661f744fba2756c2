"""Replays: whether there is one, where it runs, and running it."""
