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
# Whole numbers, or rows that are each a list of texts.
Answer = Sequence[Any]
# Does the timed work, and returns a function that computes the answer and cleans up, untimed.
# In a task of SQL, it is given the statement.
Variant = Callable[..., Callable[[], Answer]]


def read_columns(task: Task, table: str, names: Sequence[str]) -> dict[str, Any]:
    """Reads some columns of `table` into memory."""
    folder, kind = Path(task["folder"]), f"<u{task['bits'] // 8}"
    return {name: np.fromfile(folder / f"{table}.{name}", kind) for name in names}


def serve(prepare: Callable[[Task], Mapping[str, Variant]]) -> None:
    """Prepares the task in the first argument, then runs each variant that is asked for."""
    variants = prepare(json.loads(sys.argv[1]))
    print(json.dumps(list(variants)), flush=True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = time_run(variants[name], arguments)
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


def time_run(run: Variant, arguments: Sequence[str]) -> dict[str, Any]:
    start = time.perf_counter()
    finish = run(*arguments)
    seconds = time.perf_counter() - start
    answer = [item if isinstance(item, list) else int(item or 0) for item in finish()]
    return {"seconds": seconds, "answer": answer}
