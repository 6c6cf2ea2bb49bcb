"""A run: its settings and design, its folder, its phases and its trained models."""
