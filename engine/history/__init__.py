"""Revisions, events, pauses and the write lock."""
