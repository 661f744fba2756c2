"""Playback's unbuffered stream. What `print` writes is buffered, and a signal loses it."""

import os


def err(text):
    os.write(2, text.encode(errors="surrogateescape") + b"\n")
