"""A stand-in for hrr-playback. It walks a real archive and prints what playback would.

It runs as a program of its own, with only the standard library, and shares no code with the
product. `tests.support.playback` installs it.
"""
