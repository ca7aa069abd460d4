"""Estimates of a run's cost, and memory budgets."""
