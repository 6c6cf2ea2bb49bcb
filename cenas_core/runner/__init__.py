"""`run`, and the evaluators on this machine. It uses an Optimizer as any loop of the user's could."""
