//! `sealstone db` and `bench db`, and the library beneath them.

mod benchmarks;
mod copies;
mod files;
mod library;
mod rollback;
mod scripts;
mod served;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use crate::folder::Folder;

const KEY: (&str, &str) = ("key", "000102030405060708090a0b0c0d0e0f");
const OTHER_KEY: (&str, &str) = ("other", "ff0102030405060708090a0b0c0d0e0f");

/// `db`, with this SQL as one argument.
fn db(file: &str, sql: &str, flags: &str) -> String {
    format!("db {file} {} {flags}", sql.replace(' ', "~")).trim_end().into()
}

/// A process that is given its script bit by bit.
struct Shell {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    fn start(folder: &Folder, arguments: &str) -> Self {
        let mut command = folder.command(arguments);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn say(&mut self, text: impl AsRef<[u8]>) {
        _ = self.child.stdin.as_mut().unwrap().write_all(text.as_ref());
    }

    /// The one row of the next result.
    fn row(&mut self) -> Option<String> {
        self.output.by_ref().lines().nth(1).map(Result::unwrap)
    }

    /// Returns once `sql` has run.
    #[track_caller]
    fn run(&mut self, sql: &str) {
        self.say(format!("{sql}; SELECT 'done';\n"));
        if self.row().as_deref() != Some("done") {
            panic!("{sql}: {:?}", self.finish());
        }
    }

    /// The exit status, the rest of the output, and standard error.
    fn finish(&mut self) -> (Option<i32>, String, String) {
        drop(self.child.stdin.take());
        let output = std::io::read_to_string(&mut self.output).unwrap();
        let errors = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        (self.child.wait().unwrap().code(), output, errors)
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
