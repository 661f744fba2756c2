"""ELF files and ROCm installations. Files are read, and never loaded or run."""
