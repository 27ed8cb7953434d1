"""What a pack author meets: op kinds, inter-vars, rows and batches."""
