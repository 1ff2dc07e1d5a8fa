"""The default policy, whose memory is linear in the graph."""
