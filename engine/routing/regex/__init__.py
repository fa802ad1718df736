"""The regexes of routes. `syntax` reads one, and `running` runs it on a request."""
