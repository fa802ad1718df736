"""The `kongtui` command."""
