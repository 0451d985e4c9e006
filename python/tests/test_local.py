import datetime
import decimal
import logging
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import sealstone

ENDLESS = "SELECT count(*) FROM n a, n b, n c WHERE a.k + b.k < c.k"
PAIRS = "SELECT a.k, b.k AS j FROM n a, n b"


@pytest.fixture
def tables():
    with sealstone.connect() as connection:
        yield connection.register("n", pyarrow.table({"k": range(20_000)}))


def test_the_stub_describes_the_native_module():
    Path("allowed").write_text("sealstone._native.__all__")
    stubtest = [sys.executable, "-m", "mypy.stubtest", "--allowlist", "allowed"]
    subprocess.run([*stubtest, "sealstone._native"], check=True)


@pytest.mark.parametrize("module", [sealstone, sealstone.db])
def test_a_module_has_what_db_api_names(module):
    assert (module.apilevel, module.paramstyle) == ("2.0", "qmark")
    assert issubclass(module.ProgrammingError, module.DatabaseError)
    assert "text" == module.STRING != module.NUMBER
    assert module.Date(2024, 2, 29).day == 29


def test_every_type_comes_back_as_it_went_in(tables):
    row = {
        "truth": True,
        "integer": 2**62 + 1,
        "exact": decimal.Decimal("-1234567890123456789012.50"),
        "float": 0.1,
        "day": datetime.date(1969, 12, 31),
        "moment": datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
        "utc": datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC),
        "text": "Zoë\0",
    }
    rows = [row, dict.fromkeys(row)]
    arrow = pyarrow.Table.from_pylist(rows)
    in_pandas = arrow.to_pandas(types_mapper=pandas.ArrowDtype)
    for source in [arrow, arrow.to_reader(), polars.from_arrow(arrow), in_pandas]:
        cursor = tables.register("t", source).execute("SELECT * FROM t")
        assert cursor.fetchall() == [tuple(one.values()) for one in rows]
    kinds = [column[1] for column in cursor.description]
    assert kinds[1:5] == [sealstone.NUMBER] * 3 + [sealstone.DATETIME]
    assert tables.execute("SELECT * FROM t").to_arrow().to_pylist() == rows
    assert tables.execute("SELECT * FROM t").to_polars().to_dicts() == rows
    assert tables.execute("SELECT * FROM t").to_pandas()["integer"][0] == row["integer"]
    for name, value in row.items():
        assert tables.execute(f'SELECT count(*) FROM t WHERE "{name}" = ?', [value]).fetchone() == (
            1,
        )


def test_frames_give_the_answers_of_duckdb(tables):
    random = numpy.random.default_rng(1)
    frame = pandas.DataFrame(
        {
            "ward": pandas.Categorical(random.choice(["a", "b", None], 50_000)),
            "days": random.integers(0, 99, 50_000, dtype=numpy.int16),
            "at": pandas.date_range("2024-01-01", periods=50_000, freq="h"),
        }
    )
    sql = 'SELECT ward, sum(days), max("at") FROM frame WHERE days > $least GROUP BY 1 ORDER BY 2'
    expected = duckdb.execute(sql, {"least": 9}).fetchall()
    for source in [frame, polars.from_pandas(frame)]:
        tables.register("frame", source)
        assert tables.execute(sql, {"least": numpy.int64(9)}).fetchall() == expected


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_read_sql(tables):
    frame = pandas.read_sql("SELECT k FROM n WHERE k < ?", tables, params=[3])
    assert frame.to_dict("list") == {"k": [0, 1, 2]}
    chunks = pandas.read_sql("SELECT k FROM n", tables, chunksize=9000)
    assert [len(chunk) for chunk in chunks] == [9000, 9000, 2000]


def test_a_table_is_the_frame_as_it_was_registered(tables):
    frame = pandas.DataFrame({"k": [1, 2]})
    tables.register("t", frame)
    frame.loc[0, "k"] = 40
    assert tables.execute("SELECT sum(k) FROM t").fetchall() == [(3,)]
    assert tables.register("T", frame).execute("SELECT sum(k) FROM t").fetchall() == [(42,)]
    tables.unregister("t")
    with pytest.raises(sealstone.ProgrammingError, match="no table"):
        tables.execute("SELECT sum(k) FROM t")


def test_the_readme(manual, script):
    (example,) = [text for language, text in manual("../README.md") if language == "python"]
    large = (pandas.read_csv("samples/claims.csv").amount > 1000).sum()
    assert script(example) == f"[({large},)]\n"


def test_a_frame_keeps_its_meaning(tables):
    def rows(frame):
        return tables.register("t", frame).execute("SELECT * FROM t").fetchall()

    frame = pandas.DataFrame({"id": [7, 8, 9, 10], "v": [1, 1, 2, 3]})
    assert rows(frame.set_index("id")) == rows(frame.set_index("id", drop=False)) == rows(frame)
    assert rows(frame.iloc[[0, 1, 3]]) == [(7, 1), (8, 1), (10, 3)]
    assert rows(pandas.DataFrame({"month": [pandas.Period("2024-01")]})) == [("2024-01",)]
    odd = polars.DataFrame({"none": [None], "wide": polars.Series([2**70], dtype=polars.Int128)})
    assert rows(odd) == [(None, 2**70)]
    tables.register("t", odd.with_columns(lists=polars.Series([[]])))
    assert tables.execute("SELECT count(wide) FROM t").fetchall() == [(1,)]


def test_a_decimal_is_a_number_wherever_it_stands(tables):
    values = [decimal.Decimal(digits) for digits in ("9.5", "1E+1", "-0.010")]
    assert tables.execute("SELECT ? < ?, ?", values).fetchall() == [(True, values[2])]


def test_arrow_data_is_not_copied(tables):
    before = pyarrow.total_allocated_bytes()
    frame = tables.execute("SELECT k FROM n").to_pandas()
    assert len(frame) == 20_000 and pyarrow.total_allocated_bytes() - before < 8 * 1000


def test_results_stream_and_each_row_is_read_once(tables):
    reader = pyarrow.RecordBatchReader.from_stream(tables.execute(PAIRS + ", n c"))
    assert reader.read_next_batch().num_rows > 0
    del reader

    cursor = tables.execute("SELECT k FROM n")
    assert cursor.fetchone() == (0,) and cursor.fetchmany(9000)[-1] == (9000,)
    assert tables.execute("SELECT 7").fetchall() == [(7,)]
    assert cursor.to_arrow()["k"].to_pylist() == list(range(9001, 20_000))
    assert cursor.fetchall() == []
    with pytest.raises(sealstone.ProgrammingError, match="read already"):
        cursor.to_pandas()
    tables.register("few", tables.execute("SELECT k FROM n WHERE k < 5"))
    assert list(tables.execute("SELECT count(*) FROM few")) == [(5,)]


def test_a_result_that_has_been_cut_off_never_passes_for_whole(tables):
    cursor = tables.execute(PAIRS)
    assert tables.execute("SELECT 7").fetchall() == [(7,)]
    for _ in range(2):
        with pytest.raises(sealstone.OperationalError, match="used again"):
            cursor.to_arrow()
    tables.register("long", pyarrow.table({"k": numpy.arange(5_000_000)}))
    cursor = tables.execute("SELECT 1 / (k - 4999999) FROM long")
    for read in [cursor.fetchall, cursor.fetchall, cursor.to_polars]:
        with pytest.raises(sealstone.ProgrammingError, match="division by zero"):
            read()


def test_files_are_read_as_the_command_reads_them(tables, caplog):
    Path("t.csv").write_bytes("name;age\nZoë;36\nBo;NA\n".encode("cp1252"))
    sql = "SELECT max(age) FROM t"
    command = [sys.executable, "-m", "sealstone", "query", sql, "--table", f"t={Path.cwd()}/t.csv"]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    with pytest.raises(sealstone.DatabaseError, match="--null") as refusal:
        tables.register("t", "t.csv").execute(sql)
    assert f"error: {refusal.value}" in said
    with caplog.at_level(logging.WARNING, "sealstone"):
        caplog.clear()
        cursor = tables.register("t", Path("t.csv"), null="NA").execute("SELECT * FROM t")
    assert "windows-1252" in caplog.text and cursor.fetchall() == [("Zoë", 36), ("Bo", None)]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda c: c.execute("SELECT * FROM m"), sealstone.ProgrammingError, '"n"'),
        (lambda c: c.execute("SELECT ?", "ab"), sealstone.ProgrammingError, "sequence"),
        (lambda c: c.execute("SELECT ?", [[1]]), sealstone.ProgrammingError, "list"),
        (lambda c: c.execute("SELECT ?", [2**63]), sealstone.DataError, "64 bits"),
        (lambda c: c.execute("SELECT ?", 5), sealstone.ProgrammingError, "sequence"),
        (lambda c: c.execute("SELECT ?", ["\ud800"]), sealstone.DataError, "surrogate"),
        (lambda c: c.execute("SELECT ?", [decimal.Decimal("NaN")]), sealstone.DataError, "38"),
        (lambda c: c.execute("SELECT ?", [numpy.timedelta64(5, "M")]), sealstone.Error, "delta"),
        (lambda c: c.register("t", pandas.DataFrame({"k": [1, "x"]})), sealstone.DataError, "k"),
        (lambda c: c.cursor().fetchall(), sealstone.ProgrammingError, "no statement"),
        (lambda c: c.register("t", "absent.csv"), sealstone.OperationalError, "absent.csv"),
        (lambda c: c.register("t", [1]), sealstone.ProgrammingError, "list"),
        (lambda c: c.register("t", "samples", nul="NA"), sealstone.ProgrammingError, "--nul"),
        (lambda c: c.register("t", "samples", b"short"), sealstone.ProgrammingError, "16, 24"),
        (lambda c: (c.close(), c.execute("SELECT 1")), sealstone.InterfaceError, "closed"),
        (lambda c: sealstone.connect(runtime="hw"), sealstone.OperationalError, "SGX|image"),
    ],
)
def test_mistakes_are_db_api_errors(tables, call, error, text):
    with pytest.raises(error, match=text):
        call(tables)


def test_a_table_stays_if_its_replacement_fails(tables):
    for key in [None, bytes(32)]:
        with pytest.raises(sealstone.OperationalError):
            tables.register("n", "absent.parquet", key)
    assert tables.execute("SELECT count(*) FROM n").fetchall() == [(20_000,)]


def test_a_file_in_doubt_is_not_encrypted():
    Path("t.csv").write_text("age\n36\nNA\n")
    with pytest.raises(sealstone.DataError, match="--null"):
        sealstone.encrypt("t.csv", "t.parquet", bytes(32))
    assert not Path("t.parquet").exists()


def test_no_key_is_shown(tables):
    sealstone.keygen("own.key")
    digits = Path("own.key").read_text().strip()
    columns = sealstone.encrypt("samples/claims.csv", "t.parquet", "own.key")
    assert "amount" in columns.to_arrow()["column"].to_pylist()
    cursor = tables.register("t", "t.parquet", bytes.fromhex(digits)).execute("SELECT 1 FROM t")
    assert len(cursor.fetchall()) == len(pandas.read_csv("samples/claims.csv"))
    shown = [repr(one) + repr(vars(one)) for one in (tables, cursor)]
    for mistaken in [digits, digits.encode(), "0x" + digits, str(bytes.fromhex(digits))]:
        with pytest.raises(sealstone.ProgrammingError) as refusal:
            tables.register("t", "t.parquet", mistaken)
        shown.append(repr(refusal.value))
    assert digits[:16] not in "".join(shown) and repr(bytes.fromhex(digits)) not in "".join(shown)
    with pytest.raises(sealstone.DataError, match="key"):
        tables.register("t", "t.parquet", bytes(32)).execute("SELECT 1 FROM t")


def test_the_gil_is_free_while_a_statement_runs(tables):
    has_ended = threading.Event()

    def interrupt():
        while not has_ended.wait(0.2):
            tables.interrupt()

    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(sealstone.OperationalError, match="interrupted") as stopped:
        tables.execute(ENDLESS)
    has_ended.set()
    thread.join()
    assert stopped.value.kind == "Interrupted"
    assert tables.execute("SELECT count(*) FROM n").fetchall() == [(20_000,)]


def test_threads_share_a_connection(tables):
    answers = {}

    def ask(below):
        for _ in range(10):
            answers[below] = len(tables.execute("SELECT k FROM n WHERE k < ?", [below]).fetchall())
            assert answers[below] == below

    threads = [threading.Thread(target=ask, args=[below]) for below in (5, 9000, 20_000)]
    for step in [threading.Thread.start, threading.Thread.join]:
        for thread in threads:
            step(thread)
    assert answers == {5: 5, 9000: 9000, 20_000: 20_000}


START = """
import os, signal, threading, pyarrow, pyarrow.parquet, sealstone
tables = sealstone.connect().register("n", pyarrow.table({"k": range(20_000)}))
def attempt(call):
    try:
        call()
    except BaseException as error:
        print(type(error).__name__, error)
"""


def test_ctrl_c_cancels(script):
    recursion = "WITH r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"
    output = script(f"""{START}
clinic = sealstone.db.connect()
for own, sql in [(tables, "{ENDLESS}"), (tables, "{PAIRS}"), (clinic, "{recursion}")]:
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    attempt(lambda: own.execute(sql).fetchall())
    print(own.execute("SELECT 7").fetchall())
""")
    assert output == "KeyboardInterrupt \n[(7,)]\n" * 3


def test_nothing_ends_or_hangs_the_interpreter(script):
    output = script(f"""{START}
pyarrow.parquet.write_table(pyarrow.table({{"k": range(3_000_000)}}), "t.parquet", 50_000)
cursor = tables.register("t", "t.parquet").execute("SELECT k FROM t")
os.truncate("t.parquet", 0)
attempt(cursor.to_arrow)

clinic = sealstone.db.connect("clinic.db", bytes(32), autocommit=True)
clinic.execute("CREATE TABLE t (k)")
os.truncate("clinic.db", 0)
attempt(lambda: clinic.execute("INSERT INTO t VALUES (1)"))

other = sealstone.connect().register("n", pyarrow.table({{"k": range(20_000)}}))
cursor = other.execute("{PAIRS}")
signal.signal(signal.SIGALRM, lambda *_: other.close())
signal.setitimer(signal.ITIMER_REAL, 0.05)
attempt(cursor.fetchall)

if os.fork() == 0:
    attempt(lambda: tables.execute("SELECT 1"))
    raise SystemExit
os.wait()
unread = tables.execute("{PAIRS}")
busy = sealstone.connect().register("n", pyarrow.table({{"k": range(20_000)}}))
threading.Thread(target=attempt, args=[lambda: busy.execute("{ENDLESS}")], daemon=True).start()
""")
    assert "has changed" in output.splitlines()[0]
    assert output.splitlines()[1].startswith("OperationalError")
    assert output.splitlines()[2] == "OperationalError interrupted"
    assert "InterfaceError this process is a fork" in output
