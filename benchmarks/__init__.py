"""Speed, as ratios to a bare Python pass over the same input in the same run."""
