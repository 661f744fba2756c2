"""Frozen data that the stages hand each other. The Python API's records are dataclasses."""
