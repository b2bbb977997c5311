"""The classes and functions that `flowmr` exports."""
