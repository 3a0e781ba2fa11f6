"""Recording what happens inside a network, and editing it as it happens."""
