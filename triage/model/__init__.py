"""Frozen data that the stages hand each other. What a command publishes is a dataclass."""
