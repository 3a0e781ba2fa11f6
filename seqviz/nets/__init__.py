"""Cell equations, the ways to run them over a sequence, and the network built from them."""
