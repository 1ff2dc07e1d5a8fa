"""The default policy: a graph network sets each macro's gates, forces plan where it belongs, and passes place it."""
