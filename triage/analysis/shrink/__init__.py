"""What can be left out of an archive, and the search for the least that still fails."""
