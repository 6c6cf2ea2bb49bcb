"""Searching exactly within constraints on Linear formulas, such as fractions that sum to one.

All of it works on values in the user's units. A row `z` holds the variables that the constraints weigh, and then one
total for each constraint. The constraints are then the equations `E z = 0` and the bounds `low <= z <= high`, in
which an equality is a total whose two bounds are the same.
"""
