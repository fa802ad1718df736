"""Which route and plugins a request meets, and what a change does to requests. Pure."""
