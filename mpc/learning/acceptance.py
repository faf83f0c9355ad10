"""Decides whether a candidate replaces the model that is in use."""


def accepts(shows_an_effect: bool, proved: bool) -> bool:
    """A model that has proved itself is kept, rather than one in which no input does anything."""
    return shows_an_effect or not proved
