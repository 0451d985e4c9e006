"""Data frames as Arrow streams that mean what their columns meant."""

import sys
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from .errors import DataError

if TYPE_CHECKING:
    import pandas
    import polars


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def export(source: ArrowStream) -> object:
    """The capsule of its stream."""
    try:
        for library, adapt in [("pandas", _of_pandas), ("polars", _of_polars)]:
            if isinstance(source, getattr(sys.modules.get(library), "DataFrame", ())):
                return adapt(source).__arrow_c_stream__()  # type: ignore[operator]
        return source.__arrow_c_stream__()
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise DataError(f"the frame cannot be converted to Arrow: {error}", "Data") from error


def _of_pandas(frame: "pandas.DataFrame") -> "pandas.DataFrame":
    """A copy, since pandas would go on writing to the arrays that it has lent to Arrow."""
    import pandas

    # Left to pyarrow, an index is a column unless its values happen to be evenly spaced.
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True).copy()
    # Arrow would have only their numbers.
    periods = [name for name, kind in frame.dtypes.items() if isinstance(kind, pandas.PeriodDtype)]
    return frame.astype(dict.fromkeys(periods, "string"))


def _of_polars(frame: "polars.DataFrame") -> "polars.DataFrame":
    """Polars exports these types in ways of its own."""
    import polars

    text = polars.String
    return frame.cast(
        {
            polars.Null: text,
            polars.List(polars.Null): polars.List(text),
            polars.Int128: polars.Decimal(38, 0),
        }
    )
