"""Triage GPU crashes from HIP Record & Replay archives and logs."""
