"""Measuring a run as it goes, and finding its bottleneck."""
