"""The classic Streaming reducer: the sum for each run of equal words."""

import sys


def main() -> None:
    current, total = None, 0
    for line in sys.stdin:
        word, count = line.split("\t")
        if word != current:
            if current is not None:
                print(f"{current}\t{total}")
            current, total = word, 0
        total += int(count)
    if current is not None:
        print(f"{current}\t{total}")


if __name__ == "__main__":
    main()
