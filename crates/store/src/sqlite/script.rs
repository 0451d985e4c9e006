//! Cuts a script into statements, as its text comes.

use alloc::ffi::CString;
use alloc::string::String;

use libsqlite3_sys as ffi;

/// The text of a script that has not been run yet.
///
/// ```
/// let mut script = sealstone_store::sqlite::script::Script::default();
/// script.push("-- first\nSELECT ';'; SELECT");
/// assert_eq!(script.next_statement(false), Some((2, "SELECT ';';")));
/// assert_eq!(script.next_statement(false), None);
/// assert_eq!(script.next_statement(true), Some((2, "SELECT")));
/// ```
#[derive(Default)]
pub struct Script {
    text: String,
    /// Where the next statement starts, and how far it has been searched for its end.
    start: usize,
    searched: usize,
    /// What ends the quote or comment in which the search has stopped.
    closer: Option<&'static str>,
    /// The line breaks before `start`.
    lines: usize,
}

/// What ends the quote or comment that `bytes` start with, and the length of its opener.
fn opening(bytes: &[u8]) -> Option<(&'static str, usize)> {
    Some(match bytes {
        [b'\'', ..] => ("'", 1),
        [b'"', ..] => ("\"", 1),
        [b'`', ..] => ("`", 1),
        [b'[', ..] => ("]", 1),
        [b'-', b'-', ..] => ("\n", 2),
        [b'/', b'*', ..] => ("*/", 2),
        _ => return None,
    })
}

/// Without the spaces, comments and empty statements at its start.
fn trim_start(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start_matches([' ', '\t', '\n', '\r', '\x0c', ';', '\u{feff}']);
        let Some((closer, 2)) = opening(sql.as_bytes()) else { return sql };
        sql = sql[2..].split_once(closer).map_or("", |(_, rest)| rest);
    }
}

pub(super) fn is_blank(sql: &str) -> bool {
    trim_start(sql).is_empty()
}

/// The keyword with which `sql` starts, in upper case, if a statement can start with it.
///
/// ```
/// use sealstone_store::sqlite::script::first_keyword;
///
/// assert_eq!(first_keyword("/* now */ commit;"), Some("COMMIT"));
/// assert_eq!(first_keyword("commit-log"), None);
/// ```
pub fn first_keyword(sql: &str) -> Option<&'static str> {
    const KEYWORDS: &str = "ALTER ANALYZE ATTACH BEGIN COMMIT CREATE DELETE DETACH DROP END EXPLAIN \
        INSERT PRAGMA REINDEX RELEASE REPLACE ROLLBACK SAVEPOINT SELECT UPDATE VACUUM VALUES WITH";
    let sql = trim_start(sql);
    let (word, rest) = sql.split_at(sql.find(|c: char| !c.is_alphabetic()).unwrap_or(sql.len()));
    let has_ended = rest.is_empty()
        || rest.starts_with(|c: char| c.is_whitespace() || ";(*".contains(c))
        || opening(rest.as_bytes()).is_some();
    KEYWORDS.split(' ').find(|keyword| has_ended && keyword.eq_ignore_ascii_case(word))
}

/// A semicolon in the body of a trigger ends nothing.
fn is_complete(sql: &str) -> bool {
    // SAFETY: the function only reads the string.
    CString::new(sql).map_or(true, |sql| unsafe { ffi::sqlite3_complete(sql.as_ptr()) } != 0)
}

impl Script {
    /// Adds whole lines, or the end of the script.
    pub fn push(&mut self, text: &str) {
        self.text.drain(..self.start);
        (self.start, self.searched) = (0, self.searched - self.start);
        self.text.push_str(text);
    }

    /// The length of what has not been taken.
    pub fn pending_bytes(&self) -> usize {
        self.text.len() - self.start
    }

    /// Whether nothing has been begun, once [`next_statement`](Self::next_statement) has given `None`.
    pub fn is_between_statements(&self) -> bool {
        self.closer.is_none() && is_blank(&self.text[self.start..])
    }

    /// The next whole statement, and the line on which it starts. If the script `has_ended`, the last
    /// needs no semicolon.
    pub fn next_statement(&mut self, has_ended: bool) -> Option<(usize, &str)> {
        let end = self.find_end().or(has_ended.then_some(self.text.len()))?;
        let whole = &self.text[self.start..end];
        let (sql, lines) =
            (trim_start(whole), |text: &str| text.bytes().filter(|&byte| byte == b'\n').count());
        (self.start, self.searched, self.closer) = (end, end, None);
        self.lines += lines(whole);
        (!sql.is_empty()).then(|| (self.lines - lines(sql) + 1, sql))
    }

    /// To SQLite, a comment in a script whose lines end in a bare return would be all the rest of it.
    fn end_comment_at_return(&mut self) {
        if let Some(end) =
            self.text[self.searched..].find(['\n', '\r']).map(|at| self.searched + at)
            && !self.text[end..].starts_with("\r\n")
        {
            self.text.replace_range(end..=end, "\n");
        }
    }

    fn find_end(&mut self) -> Option<usize> {
        loop {
            if self.closer == Some("\n") {
                self.end_comment_at_return();
            }
            if let Some(closer) = self.closer {
                let rest = &self.text[self.searched..];
                let found = rest.find(closer);
                self.searched += found.map_or(rest.len(), |at| at + closer.len());
                found?;
                self.closer = None;
            }
            let rest = &self.text.as_bytes()[self.searched..];
            let is_end = *rest.first()? == b';';
            let opened = opening(rest);
            self.closer = opened.map(|(closer, _)| closer);
            self.searched += opened.map_or(1, |(_, len)| len);
            if is_end {
                let sql = trim_start(&self.text[self.start..self.searched]);
                if !sql.is_empty() && is_complete(sql) {
                    return Some(self.searched);
                }
            }
        }
    }
}
