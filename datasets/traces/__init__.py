"""Traces as other programs write them down. A format is a `Reader`, listed in `formats`."""
