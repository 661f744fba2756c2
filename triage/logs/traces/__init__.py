"""Tracing lines, playback's and the runtime's, folded into how far each process had come."""
