class HostError(Exception):
    """The host cannot do what was asked. The message names the cause and the next step."""
