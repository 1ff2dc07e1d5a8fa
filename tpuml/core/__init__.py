"""What the tasks share. Nothing here names a task."""
