"""When to act unasked: refills, and auto-sync of a source."""
