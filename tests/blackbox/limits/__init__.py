"""Budgets, and the bounds on size, number and time."""
