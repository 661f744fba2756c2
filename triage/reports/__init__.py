"""One module for each format. They return text, and conclude nothing."""
