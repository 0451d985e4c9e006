"""The answer of a join of CSV files that has been written out."""

from pathlib import Path

import numpy as np

from protocol import Answer


def digest_and_remove(path: Path) -> Answer:
    """The number of rows, and the sum of their bytes."""
    text = path.read_bytes()
    path.unlink()
    body = np.frombuffer(text, np.uint8, offset=text.index(b"\n") + 1)
    return [text.count(b"\n") - 1, body.sum(dtype=np.uint64)]
