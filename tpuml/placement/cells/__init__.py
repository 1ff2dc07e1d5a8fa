"""Designs with standard cells: global placement, legalisation on the rows, and detailed placement."""
