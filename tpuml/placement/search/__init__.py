"""Sequential work on the host: annealing and legalisation."""
