"""Detectors and data sets by name, for the command line and for Python callers alike."""
