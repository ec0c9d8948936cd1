"""Counts the cars on simulated roads, at several rates of looks, with a detector that makes known mistakes.

Run it from the repository's root, as `python -m benchmarks.tracking`.
"""

import argparse
from collections import Counter

from tests.support.scenes import drive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roads", type=int, default=40, help="of a minute each, for each rate")
    args = parser.parse_args()
    print("| Looks a second | Cars | Counted | False crossings | Cars with a second id |\n|---|---|---|---|---|")
    for rate in (1, 2, 5, 10):
        result = sum((drive(seed, rate) for seed in range(1000, 1000 + args.roads)), Counter())
        shares = [f"{result[key] / result['cars']:.1%}" for key in ("right", "false", "switched")]
        print(f"| {rate} | {result['cars']:,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
