"""Choosing among models: tuning, comparison, ensembles and distillation."""
