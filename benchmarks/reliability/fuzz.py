"""Feeds the journal reader damaged files, and forged ones whose checksums are right.

A damaged file must give a true beginning of the search, or be refused with a line number. A forged one may be read,
but nothing may crash in any other way. Reading must never change the file.
"""

import argparse
import json
import random
import re
import tempfile
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cenas_core import read_journal

JOURNALS = Path(__file__).parents[2] / "tests" / "core" / "journals"
ODD = [None, True, -1, 0, 1, 3, 2**63, 10**30, 1e308, -0.5, "", "min", "real", "é\0", "__import__('os')", [], {}, [[]]]


def seal(transactions):
    """A journal of these lists of events, written from the documented format alone."""
    lines, crc = [], 0
    for events in transactions:
        body = json.dumps(events).encode()
        crc = zlib.crc32(body, crc)
        lines.append(b'{"crc":"%08x","events":%s}\n' % (crc, body))
    return b"".join(lines)


def damage(data, rng):
    lines, at, i = data.splitlines(keepends=True), rng.randrange(len(data)), rng.randrange(data.count(b"\n"))
    size = rng.choice([1, 1, 2, 10, 300])
    return rng.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + data[at + size :],
            data[:at] + rng.randbytes(size) + data[at:],
            data[:at] + bytes(size) + data[at + size :],
            data[:at],
            data[:at] + b"[" * 5000 + data[at:][: rng.choice([0, None])],
            b"".join(lines[:i] + lines[i + 1 :]),
            b"".join([*lines[:i], rng.choice(lines), *lines[i:]]),
        ]
    )


def forge(data, rng):
    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    transactions = [json.loads(line)["events"] for line in data.splitlines()]
    for _ in range(rng.randint(1, 2)):
        (node, key), (other, its_key) = rng.choices(list(places(transactions)), k=2)
        if (action := rng.random()) < 0.25:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(rng.choice(ODD) if action < 0.75 else other[its_key]))
    return seal(transactions)


def facts(record):
    return [(repr(t.params), t.status, t.values, t.curve, t.info, t.error) for t in record.trials]


def fuzz(cases, seed, folder):
    rng, path = random.Random(seed), Path(folder, "fuzzed.jsonl")
    journals = [(JOURNALS / name).read_bytes() for name in ("format-1.jsonl", "format-2.jsonl")]
    return sum((fuzz_one(data, cases // len(journals), rng, path) for data in journals), Counter())


def fuzz_one(data, cases, rng, path):
    counts = Counter()
    lines, beginnings = data.splitlines(keepends=True), []
    for count in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:count]))
        beginnings.append(facts(read_journal(path)))
    for case in range(cases):
        spoil = forge if case % 2 else damage
        path.write_bytes(spoilt := spoil(data, rng))
        try:
            record = read_journal(path)
        except ValueError as error:
            assert re.search(r", line \d+: |holds no search yet", str(error)), error
            counts[f"{spoil.__name__}d and refused"] += 1
        else:
            counts[f"{spoil.__name__}d and read"] += 1
            if spoil is damage:  # only a last line may go
                assert facts(record) in beginnings[max(spoilt.rstrip().count(b'{"crc":"') - 2, 0) :]
            repr(record), repr(record.trials), repr(record.batches), record.front(), record.spent
            with suppress(ValueError):  # there may be no result
                record.knee()
        assert path.read_bytes() == spoilt
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(dict(fuzz(args.cases, args.seed, folder)))
