import decimal
import shutil
import sqlite3

import pandas
import pytest

import sealstone
from sealstone import db

KEY = bytes(range(32))
STEPS = [
    ("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT UNIQUE, value)", ()),
    ("INSERT INTO t (name, value) VALUES (?, ?), (?, ?)", ("Ada", 1.5, "Bo'", b"\0\xff")),
    ("/* note */ INSERT INTO t VALUES (:id, @name, $id)", {"id": 2**63 - 1, "name": None}),
    ("UPDATE t SET value = ?2 WHERE name = ?1", ("Ada", True)),
    ("SELECT *, typeof(value) FROM t ORDER BY id", ()),
    ("DELETE FROM t WHERE id = 2 RETURNING name", ()),
    ("SELECT name FROM t WHERE id < 0", ()),
]


def test_it_does_as_sqlite3_does():
    def outcomes(connection):
        for sql, parameters in STEPS:
            cursor = connection.execute(sql, parameters)
            names = cursor.description and [column[0] for column in cursor.description]
            rows = names and cursor.fetchall()
            yield names, rows, max(cursor.rowcount, 0), cursor.lastrowid

    assert list(outcomes(db.connect())) == list(outcomes(sqlite3.connect(":memory:")))


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_only_what_is_committed_stays():
    with db.connect("clinic.db", KEY) as clinic:
        frame = pandas.DataFrame({"name": [f"patient {number}" for number in range(3000)]})
        frame.to_sql("t", clinic, index=False)
    for sql in ["DELETE FROM t", "DROP TABLE t", "WITH n AS (SELECT 1) DELETE FROM t"]:
        with pytest.raises(ZeroDivisionError), db.connect("clinic.db", KEY) as clinic:
            clinic.execute(sql)
            assert clinic.in_transaction
            raise ZeroDivisionError
    with db.connect("clinic.db", KEY, read_only=True) as clinic:
        assert pandas.read_sql("SELECT name FROM t", clinic).equals(frame)
    with open("clinic.db", "rb") as file:
        assert b"patient" not in file.read()


def test_a_script_commits_what_came_before_it():
    for clinic in [db.connect(), sqlite3.connect(":memory:")]:
        clinic.execute("CREATE TABLE t (k)")
        clinic.execute("INSERT INTO t VALUES (1)")
        clinic.executescript("INSERT INTO t VALUES (2)")
        clinic.rollback()
        assert clinic.execute("SELECT sum(k) FROM t").fetchall() == [(3,)]


def test_an_interrupt_between_rows_stops_executemany():
    def rows():
        for number in range(9000):
            if number == 2000:
                clinic.interrupt()
            yield [number]

    clinic = db.connect()
    with pytest.raises(db.OperationalError, match="interrupted"):
        clinic.executemany("SELECT ?", rows())
    clinic.executemany("SELECT ?", [[1]])


def test_errors_have_their_classes():
    with db.connect("clinic.db", KEY, autocommit=True) as clinic:
        clinic.executescript("CREATE TABLE t (k UNIQUE); INSERT INTO t VALUES (1)")
        shutil.copy("clinic.db", "old.db")
        clinic.execute("INSERT INTO t VALUES (2)")
        with pytest.raises(db.IntegrityError, match="UNIQUE"):
            clinic.execute("INSERT INTO t VALUES (1)")
        wrong = [("SELECT ?", ()), ("SELECT 1", [1]), ("SELECT :a", {"b": 1})]
        for sql, parameters in [*wrong, ("SELECT 5 > ?", [decimal.Decimal(1)])]:
            with pytest.raises(db.ProgrammingError):
                clinic.execute(sql, parameters)
        with pytest.raises(db.OperationalError, match="in use"):
            db.connect("clinic.db", KEY)
    for path, key, kind in [("clinic.db", bytes(32), "Integrity"), ("old.db", KEY, "Rollback")]:
        with pytest.raises(db.DatabaseError) as refusal:
            db.connect(path, key)
        assert refusal.value.kind == kind


def test_a_served_database(serve, script):
    sealstone.keygen("clinic.key")
    nurse = sealstone.keygen("nurse.key")
    with db.connect("clinic.db", "clinic.key") as clinic:
        clinic.execute("CREATE TABLE t AS SELECT 7 AS k")
    address = serve("--database", "clinic.db")
    grant = f"grant --database --key clinic.key --reader {nurse} --connect {address}"
    name = script(
        f"import sys, sealstone.__main__ as m; sys.argv += '{grant} --insecure-simulation'.split();"
        "m.main()"
    )
    with pytest.raises(db.OperationalError, match="--mrenclave"):
        db.connect(name, address=address, identity="nurse.key")
    with db.connect(
        name, address=address, identity="nurse.key", insecure_simulation=True
    ) as clinic:
        assert clinic.execute("SELECT k FROM t").fetchall() == [(7,)]
        with pytest.raises(db.DatabaseError):
            clinic.execute("DELETE FROM t")
