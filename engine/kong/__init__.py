"""The Admin API, and the writers for both database modes."""
