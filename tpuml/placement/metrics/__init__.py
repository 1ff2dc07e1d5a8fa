"""What the searches minimise: wirelength, congestion and the proxy cost."""
