"""What the Python peers share: their task, its columns, and the exchange with the harness.

The exchange is described in `benches/peers/src/process.rs`.
"""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Task = Mapping[str, Any]
Answer = Sequence[Any]
# Does the timed work, and returns a function that computes the answer and cleans up, untimed.
Variant = Callable[[], Callable[[], Answer]]


def read_columns(task: Task, table: str, names: Sequence[str]) -> dict[str, Any]:
    """Reads some columns of `table` into memory."""
    folder, kind = Path(task["folder"]), f"<u{task['bits'] // 8}"
    return {name: np.fromfile(folder / f"{table}.{name}", kind) for name in names}


def serve(prepare: Callable[[Task], Mapping[str, Variant]]) -> None:
    """Prepares the task in the first argument, then runs each variant that is asked for."""
    variants = prepare(json.loads(sys.argv[1]))
    print(json.dumps(list(variants)), flush=True)
    for line in sys.stdin:
        run = variants[line.strip()]
        start = time.perf_counter()
        finish = run()
        seconds = time.perf_counter() - start
        answer = [int(value or 0) for value in finish()]
        del finish
        print(json.dumps({"seconds": seconds, "answer": answer}), flush=True)
