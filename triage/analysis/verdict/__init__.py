"""From the observations in logs to one verdict."""
