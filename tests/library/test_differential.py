"""The library beside NumPy and SciPy on awkward arguments. TANGENTIAL_FULL_TABLE=1 runs all of it, not a share.

As a script, it lists what differs in some topics: `PYTHONPATH=tests python tests/library/test_differential.py linalg`.
"""

import argparse
import os

import pytest

from support.awkward import MUTATIONS
from support.differential import differences_of
from support.samples import samples_of, table, topics

FULL = bool(os.environ.get("TANGENTIAL_FULL_TABLE"))
QUICK_SHARE, COMPILED_SHARE = 0.3, 0.01


@pytest.mark.parametrize(("topic", "place"), [(topic, place) for topic, place, _ in table()])
def test_sample(topic, place):
    found = differences_of(topic, place, 1.0, COMPILED_SHARE) if FULL else differences_of(topic, place, QUICK_SHARE)
    assert [str(difference) for difference in found] == []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", default=topics(), help="a topic, or one sample as linalg:3")
    parser.add_argument("--plain", action="store_true", help="compile nothing: quick, but some reports are false")
    parser.add_argument("--compiled", type=float, default=0.0, help="compile each sample, and this share of new types")
    parser.add_argument("--only", default=",".join(MUTATIONS), help="the mutations to try, with commas between")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--inputs", action="store_true", help="show the arguments too")
    options = parser.parse_args()
    for topic, _, chosen in (name.partition(":") for name in options.topics):
        for place in [int(chosen)] if chosen else range(len(samples_of(topic))):
            names = options.only.split(",")
            for found in differences_of(topic, place, 1.0, options.compiled, options.seed, not options.plain, names):
                print(f"{topic}:{place} {found}", *([found.inputs] if options.inputs else []), flush=True)


if __name__ == "__main__":
    main()
