"""The GPU host: finds hrr-playback, picks a GPU and supervises the replay."""
