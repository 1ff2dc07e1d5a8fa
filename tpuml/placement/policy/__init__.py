"""The learned policy: what the network sees, the network, and sampling from it."""
