"""The Ingress Controller: its health, and stopping and starting it."""
