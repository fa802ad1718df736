"""What the gateways report, and what that means."""
