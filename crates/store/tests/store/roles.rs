//! What readers and writers can and cannot do.

use sealstone_store::sqlite::Role;

use crate::disk::Disk;
use crate::{query, script, tiny};

const READS: &[&str] = &[
    "SELECT * FROM t, v",
    "SELECT * FROM docs WHERE docs MATCH 'heart'",
    "SELECT * FROM boxes WHERE low < 5",
    "SELECT * FROM json_each('[1]'), pragma_table_info('t')",
    "WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 3) SELECT * FROM n",
    "PRAGMA integrity_check",
    "PRAGMA user_version",
    "PRAGMA foreign_keys = ON",
    "BEGIN; CREATE TEMP TABLE own AS SELECT * FROM t; CREATE INDEX temp.j ON own (a); DELETE FROM own; COMMIT",
];
const WRITES: &[&str] = &[
    "INSERT INTO t VALUES (2)",
    "UPDATE t SET a = a + 10",
    "INSERT INTO docs VALUES ('lung')",
    "INSERT INTO boxes VALUES (2, 3, 4)",
    "WITH n AS (SELECT 1) DELETE FROM t RETURNING a",
];
const ADMINISTRATION: &[&str] = &[
    "CREATE TEMP TRIGGER skip AFTER INSERT ON main.t BEGIN SELECT RAISE(IGNORE); END",
    "CREATE TRIGGER loop AFTER INSERT ON t BEGIN SELECT 1; END",
    "CREATE TABLE u AS SELECT 1",
    "CREATE INDEX k ON t (a)",
    "CREATE VIEW w AS SELECT 1",
    "CREATE VIRTUAL TABLE more USING fts5 (a)",
    "ALTER TABLE t ADD COLUMN b",
    "ALTER TABLE log RENAME TO gone",
    "DROP TRIGGER audit",
    "ANALYZE",
    "DELETE FROM sqlite_sequence",
    "PRAGMA defer_foreign_keys = OFF",
    "REINDEX i",
    "VACUUM",
    "ATTACH '' AS other",
    "PRAGMA user_version = 5",
    "PRAGMA foreign_keys = OFF",
    "PRAGMA ignore_check_constraints = ON",
    "PRAGMA warm_size = '1MiB'",
    "PRAGMA warm_purge",
    "DROP INDEX i",
    "DROP VIEW v",
    "DROP TABLE docs",
    "DROP TABLE t",
];

#[test]
fn each_role_can_do_its_part_and_no_more() {
    let start = Disk::default();
    let mut connection = start.connect(tiny(), true);
    script(
        &mut connection,
        "CREATE TABLE t (a); CREATE INDEX i ON t (a); CREATE VIEW v AS SELECT 1; CREATE TABLE log (a INTEGER PRIMARY KEY AUTOINCREMENT);
        CREATE VIRTUAL TABLE docs USING fts5 (a); CREATE VIRTUAL TABLE boxes USING rtree (id, low, high);
        INSERT INTO t VALUES (1); INSERT INTO docs VALUES ('heart'); INSERT INTO boxes VALUES (1, 1, 2)",
    );
    let audit = "CREATE TRIGGER audit AFTER INSERT ON t BEGIN INSERT INTO log VALUES (new.a); END";
    query(&mut connection, audit).unwrap();
    for (rank, role) in [Role::Reader, Role::Writer, Role::Administrator].into_iter().enumerate() {
        let database = start.copy().database(tiny());
        let mut client = database.connect_as(role, false).unwrap();
        READS.iter().for_each(|sql| script(&mut client, sql));
        for (least, sql) in
            (WRITES.iter().map(|sql| (1, sql))).chain(ADMINISTRATION.iter().map(|sql| (2, sql)))
        {
            let before = database.with_pages(|pages| pages.token());
            match query(&mut client, sql) {
                Ok(_) => assert!(rank >= least, "{role:?}: {sql}"),
                // SQLite loads no triggers for those who cannot set them off.
                Err(error) if role == Role::Reader && error.reason.contains("no such trigger") => {}
                Err(error) => {
                    let cause = ["only for reading", "only an administrator"].get(rank);
                    assert!(
                        rank < least && error.reason.contains(cause.unwrap()),
                        "{role:?}: {sql}: {error}"
                    );
                    assert_eq!(database.with_pages(|pages| pages.token()), before);
                }
            }
        }
    }
}
