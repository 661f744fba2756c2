"""One module for each format. These import only the model, and return text."""
