"""The one write path. No other code writes to a gateway."""
