"""Macros, off the rows: annealing, legalisation and alignment."""
