//! The statements that an owner approves.

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::digest;
use sealstone_protocol::policy::{Approval, Pin};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::TableInfo;
use sealstone_sql::{Checked, Error, Mentions, canonical_statement, check_statement};
use sealstone_terminal::{notice, quote};

/// Ends an excerpt that is not the whole statement.
const ELLIPSIS: &str = "…";

/// Shows `text` as it will run, unless it could not run on the table `own` under its `rules`.
pub(super) fn approve(
    text: &str,
    own: &TableInfo<()>,
    rules: &Rules,
    with: &[Pin],
) -> Result<Approval> {
    let check = || {
        let canonical = canonical_statement(text)?;
        let checked = match check_statement(&canonical, own, rules) {
            Err(refusal @ Error::Disclosure(_)) => {
                bail!("{refusal}; --allow-rows gives up that rule")
            }
            checked => checked?,
        };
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
    Ok(Approval {
        digest: digest::hash(canonical.as_bytes()),
        excerpt: canonical,
        conditions: None,
    })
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
