"""The learned policies: what each network sees, the network, and sampling from it."""
