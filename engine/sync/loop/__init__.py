"""When to act unasked: refills, and live sync of a source."""
