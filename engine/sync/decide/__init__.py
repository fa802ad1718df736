"""Decisions, as pure functions of history and of what gateways report."""
