"""A task table, as planners keep it in a spreadsheet or export it. Each column and row is used, a label, or refused."""
