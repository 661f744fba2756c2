"""Generators of committed files. None of this is part of the installed product."""
