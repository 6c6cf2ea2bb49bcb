"""What the user reads: the front, tables and estimates."""
