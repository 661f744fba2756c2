"""The GPU host: finds hrr-playback, picks a GPU and supervises the replay.

It gives no verdicts. Its modules serve the `hrr-triage` command and are not a public interface.
"""

from playback_wrapper.errors import HostError

__all__ = ["HostError"]
