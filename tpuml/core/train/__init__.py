"""The one trainer, and the runs that it writes."""
