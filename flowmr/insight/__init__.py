"""Seeing inside a run: its figures, progress, diagnosis and report, and trials of options."""
