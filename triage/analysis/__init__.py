"""From runs and operations to a diagnosis. It opens no file, and writes no sentence of its own."""
