"""Triages many archives and logs, and groups them."""
