"""Observe, decide, roll out: the facade that the console and the commands call."""
