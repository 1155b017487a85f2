"""Measure, predict and correct the deviation of a printed part from its design."""
