//! The statements that an owner approves.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sealstone_crypto::digest;
use sealstone_protocol::client::{Approval, Pin};
use sealstone_protocol::sql::TableInfo;
use sealstone_sql::{Checked, MAX_STATEMENT_BYTES, Mentions, canonical_statement, check_statement};
use sealstone_terminal::{notice, quote};

/// Ends an excerpt that is not the whole statement.
const ELLIPSIS: &str = "…";

pub(super) fn read(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_STATEMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= MAX_STATEMENT_BYTES,
            "it is longer than the limit of {MAX_STATEMENT_BYTES} bytes"
        );
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed && !text.trim().is_empty(), "it is empty, or is not Unicode text");
        Ok(text.into_owned())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Shows `text` as it will run, unless it could not run on the table `own`.
pub(super) fn approve(text: &str, own: &TableInfo<()>, with: &[Pin]) -> Result<Approval> {
    let check = || {
        let canonical = canonical_statement(text)?;
        let checked = check_statement(&canonical, own)?;
        let reads_own = Mentions::of(&canonical)?.has_table(&own.name);
        ensure!(reads_own, "it does not read the table {}", quote(&own.name));
        Ok((canonical, checked))
    };
    let (canonical, Checked { others, doubt }) =
        check().with_context(|| format!("cannot approve {}", quote(text.trim())))?;
    notice(format_args!("approving: {canonical}"));
    if let Some(doubt) = doubt {
        notice(format_args!("as far as your table alone shows, that will fail: {doubt}"));
    }
    for other in others {
        if !with.iter().any(|(name, _)| name.to_lowercase() == other.to_lowercase()) {
            notice(format_args!("that cannot run until you grant it with --with {other}=ID"));
        }
    }
    Ok(Approval { digest: digest::hash(canonical.as_bytes()), excerpt: canonical })
}

/// Cuts the excerpts, so that together they have `excess_bytes` less, or else nothing.
pub(super) fn shorten(approvals: &mut [Approval], excess_bytes: usize) {
    if excess_bytes == 0 {
        return;
    }
    let all_bytes: usize = approvals.iter().map(|approval| approval.excerpt.len()).sum();
    let share = all_bytes.saturating_sub(excess_bytes) / approvals.len().max(1);
    for Approval { excerpt, .. } in approvals.iter_mut().filter(|one| one.excerpt.len() > share) {
        excerpt.truncate(excerpt.floor_char_boundary(share.saturating_sub(ELLIPSIS.len())));
        excerpt.extend((share >= ELLIPSIS.len()).then_some(ELLIPSIS));
    }
}
