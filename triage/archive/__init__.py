"""HRR archives on disk: finding them, reading them, and writing smaller ones."""
