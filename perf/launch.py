"""The main module of a timed Python program: it calls the function that arrives on its input."""

import csv
import pickle
import sys

if __name__ == "__main__":
    function, task = pickle.load(sys.stdin.buffer)
    rows = function(task)
    if rows is not None:
        with open(task.output, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
