"""Kubernetes: credentials, discovery, port-forward, Leases and shared state."""
