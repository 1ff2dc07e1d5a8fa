"""Search from finished schedules."""
