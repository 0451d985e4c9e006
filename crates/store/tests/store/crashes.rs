//! Failures at every point of a series of commits.

use sealstone_store::sqlite::Connection;
use sealstone_store::{Cold, Mode, Options};

use crate::disk::Disk;
use crate::{Random, query, script, tiny};

const ROWS: &str = "WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT";

/// Each is a commit. Before them, the file is large enough for the last to compact it.
fn commits() -> [String; 6] {
    [
        "INSERT INTO t VALUES (0, 'first')".into(),
        format!("{ROWS} 25) INSERT INTO t SELECT i, printf('%.2000d', i) FROM n"),
        "UPDATE t SET note = note || 'x' WHERE id % 2".into(),
        "CREATE INDEX notes ON t (substr(note, -9))".into(),
        "DROP TABLE ballast".into(),
        "VACUUM".into(),
    ]
}

fn contents(connection: &mut Connection) -> String {
    let all =
        ["PRAGMA integrity_check", "SELECT * FROM t", "SELECT name FROM sqlite_schema ORDER BY 1"];
    format!("{:?}", all.map(|sql| query(connection, sql).unwrap()))
}

#[test]
fn failing_or_tearing_each_write_loses_no_acknowledged_commit() {
    let setup = "CREATE TABLE t (id INTEGER PRIMARY KEY, note); CREATE TABLE ballast AS SELECT zeroblob(1200000)";
    let (start, mut plain, mut random) = (Disk::default(), Connection::plain().unwrap(), Random(1));
    script(&mut start.connect(tiny(), true), setup);
    script(&mut plain, setup);
    let mut states = vec![contents(&mut plain)];
    states.extend(
        commits().map(|sql| query(&mut plain, &sql).map(|_| contents(&mut plain)).unwrap()),
    );

    for life in 0.. {
        let (disk, mode) = (start.copy(), [Mode::Direct, Mode::Pinning][life % 2]);
        let database = disk.database(Options { mode, ..tiny() });
        let mut connection = database.connect(life % 3 == 0).unwrap();
        script(&mut connection, "PRAGMA cache_size = 5");
        disk.state().life = Some(life);
        let mut token = database.with_pages(|pages| pages.token());
        let commit = |sql: &String| {
            query(&mut connection, sql)
                .ok()
                .map(|_| token = database.with_pages(|pages| pages.token()))
        };
        let acknowledged = commits().iter().map_while(commit).count();
        if acknowledged < commits().len() {
            let error = query(&mut connection, "INSERT INTO t VALUES (-1, '')").unwrap_err();
            let causes = ["has stopped", "no room"];
            assert!(causes.iter().any(|cause| error.reason.contains(cause)), "{life}: {error}");
        }
        for disk in
            [disk.copy(), disk.after_blackout(&mut random), disk.after_blackout(&mut random)]
        {
            let database = disk.database(tiny());
            database.with_pages(|pages| pages.check(token)).unwrap();
            let found = contents(&mut database.connect(true).unwrap());
            assert!(states[acknowledged..].iter().take(2).any(|state| *state == found), "{life}");
        }
        if acknowledged == commits().len() {
            return assert!(life > 100 && disk.slots() < start.slots() / 2, "{life}");
        }
    }
}
