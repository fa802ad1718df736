"""A stand-in for Kong on real sockets, for the demo, tests and benchmarks."""
