"""What the user declares: variables, their space, objectives, constraints and formulas."""
