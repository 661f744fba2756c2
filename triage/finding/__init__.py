"""Puts a diagnosis into words and into the released keys. It concludes nothing new."""
