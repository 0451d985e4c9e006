//! The statements that an owner approves.

use anyhow::{Context, Result, bail, ensure};
use sealstone_crypto::digest;
use sealstone_protocol::policy::{Approval, Pin};
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::TableInfo;
use sealstone_sql::{Checked, Error, Mentions, canonical_statement, check_statement};
use sealstone_terminal::{notice, quote};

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
