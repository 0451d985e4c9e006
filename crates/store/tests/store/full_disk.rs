//! A disk that fills at any point of a statement.

use sealstone_store::sqlite::Connection;
use sealstone_store::{Cold, Options};

use crate::disk::Disk;
use crate::{query, script, tiny};

const SETUP: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, note); CREATE INDEX notes ON t (note);
    WITH n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 150) INSERT INTO t SELECT i, printf('%.900d', i) FROM n";

fn contents(connection: &mut Connection) -> String {
    let all = ["PRAGMA integrity_check", "SELECT * FROM t"];
    format!("{:?}", all.map(|sql| query(connection, sql).unwrap()))
}

#[test]
fn a_full_disk_fails_only_the_statement() {
    let start = Disk::default();
    script(&mut start.connect(tiny(), true), SETUP);
    for sql in
        ["INSERT INTO t SELECT id + 1000, note FROM t", "UPDATE t SET note = 'x' || note", "VACUUM"]
    {
        let mut plain = Connection::plain().unwrap();
        script(&mut plain, SETUP);
        let before = contents(&mut plain);
        script(&mut plain, sql);
        let after = contents(&mut plain);
        for room in 0.. {
            let disk = start.copy();
            let options = if room % 2 == 0 { tiny() } else { Options::default() };
            let mut connection = disk.connect(options, room % 3 == 0);
            disk.state().room = Some(start.slots() + room);
            let Err(error) = query(&mut connection, sql) else {
                assert!(room > 20, "{sql}");
                break;
            };
            assert!(
                error.reason.contains("no room") && !error.is_in_doubt,
                "{sql}, {room}: {error}"
            );
            assert!(contents(&mut connection) == before, "{sql}, {room}");
            disk.state().room = None;
            script(&mut connection, sql);
            assert!(contents(&mut disk.copy().connect(tiny(), true)) == after, "{sql}, {room}");
        }
    }
}
