"""The jobs behind the commands. Only these use playback_wrapper."""

from playback_wrapper.errors import HostError

__all__ = ["HostError"]
