"""The jobs behind the commands, a file for each. Only these use playback_wrapper."""

from playback_wrapper.errors import HostError as HostError
