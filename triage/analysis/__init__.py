"""From runs and operations to a diagnosis. It opens no file."""
