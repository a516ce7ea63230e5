"""A label file for `tocsin train topic`, about power outages."""

import csv
from itertools import product

OUTAGES = ["power is out", "no electricity", "another blackout", "the lights went out", "power cut"]
_NEGATIVES = [
    "power ballads",
    "electric guitars",
    "great coffee",
    "the lights look nice",
    "slow traffic",
]
_PLACES = ["on our street", "downtown", "at work", "here again", "in the east end", "at the mall"]
_SUFFIXES = ["", "ugh", "since noon", "right now!"]


def write_outage_label_file(path, outages=OUTAGES):
    """Write a CSV file whose positive texts start with `outages`. Return `path` as a string."""
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerow(["Tweet", "Label"])
        for label, prefixes in (("Yes", outages), ("no", _NEGATIVES)):
            for words in product(prefixes, _PLACES, _SUFFIXES):
                writer.writerow((" ".join(words), label))
    return str(path)
