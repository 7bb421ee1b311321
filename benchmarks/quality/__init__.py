"""Judges of the suggestions, the numbers beside them, and the next trials. See docs/results.md."""
