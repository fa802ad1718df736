"""Syncing a gateway that has a database, entity by entity: read, plan, apply."""
