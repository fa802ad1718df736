"""Gathers facts, and returns a plan or a comparison. It writes to no gateway."""
