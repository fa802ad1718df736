"""Which route takes a request. Start with `router`, and then read `entries`."""
