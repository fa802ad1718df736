"""Profiles, findings, and rendering a config for a profile. Pure."""
