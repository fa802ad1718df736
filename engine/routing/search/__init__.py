"""Makes the example requests that show a change. Start with `solver`."""
