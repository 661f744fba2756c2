"""Puts the verdict and the record together into a finding."""
