//! What an owner approves: the one form in which a statement is shown, compared and run.

use alloc::string::{String, ToString};
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Write;

use sealstone_columnar::Type;
use sealstone_protocol::rules::Rules;
use sealstone_protocol::sql::{ColumnInfo, TableInfo};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::error::{Object, refuse};
use crate::{Error, Query, Result, bind, disclosure, syntax};

/// `text` on one line, without comments or a final semicolon. Fails on whatever could make a statement
/// look different from what it does.
///
/// ```
/// use sealstone_sql::canonical_statement;
///
/// let text = "SELECT ward -- and nothing else\r\n  FROM patients;\r\n";
/// assert_eq!(canonical_statement(text)?, "SELECT ward FROM patients");
/// assert!(canonical_statement("SELECT ward /*! , born */ FROM patients").is_err());
/// # Ok::<(), sealstone_sql::Error>(())
/// ```
pub fn canonical_statement(text: &str) -> Result<String> {
    syntax::check_length(text)?;
    let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    check_characters(&text)?;
    if text.contains("/*!") {
        refuse!("an approved statement cannot have /*!, which starts a comment that runs");
    }
    let tokens = match Tokenizer::new(&GenericDialect {}, &text).with_unescape(false).tokenize() {
        Ok(tokens) => tokens,
        Err(error) => refuse!("syntax error: {error}"),
    };
    let mut canonical = String::new();
    let mut is_apart = false;
    for token in tokens {
        match token {
            Token::Whitespace(Whitespace::MultiLineComment(comment)) if comment.contains("/*") => {
                refuse!("an approved statement cannot have a comment within a comment");
            }
            Token::Whitespace(_) => is_apart = !canonical.is_empty(),
            token => {
                canonical.extend(core::mem::take(&mut is_apart).then_some(' '));
                write!(canonical, "{token}").expect("a string takes any text");
            }
        }
    }
    Ok(canonical.trim_end_matches([';', ' ']).to_string())
}

fn check_characters(text: &str) -> Result<()> {
    let mut previous = ' ';
    for c in text.chars() {
        let is_hidden = match c {
            '\n' | '\t' => false,
            // Joiners and variation selectors are part of the spelling of some scripts.
            '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' => previous.is_ascii(),
            // Marks of direction, and other separators of lines.
            '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => true,
            // The rest of what Unicode lets a program show as nothing.
            '\u{ad}'
            | '\u{34f}'
            | '\u{115f}'
            | '\u{1160}'
            | '\u{17b4}'
            | '\u{17b5}'
            | '\u{180b}'..='\u{180f}'
            | '\u{200b}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}'
            | '\u{feff}'
            | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e0fff}' => true,
            _ => c.is_control(),
        };
        if is_hidden {
            refuse!(
                "an approved statement cannot have the character U+{:04X}, which can hide what it does",
                u32::from(c)
            );
        }
        previous = c;
    }
    Ok(())
}

/// What one owner can tell of a statement that may run.
pub struct Checked {
    /// The names of the other tables that it reads.
    pub others: Vec<String>,
    /// Why it fails, unless that is only because their columns and types are unknown.
    pub doubt: Option<Error>,
}

/// Fails if `text` names a column in vain, breaks the `rules` of the table `own`, or reads only that and
/// could not run.
///
/// An owner does not know the others' columns. So each name that is missing is given to a stand-in
/// for each of those tables, and one that is still missing is missing from `own`.
pub fn check_statement(text: &str, own: &TableInfo<()>, rules: &Rules) -> Result<Checked> {
    let (parsed, sql) = (syntax::parse(text)?, text.into());
    if let Some(name) = parsed.parameters.first() {
        refuse!("only a statement of an agreement can have a parameter, such as ${name}");
    }
    let stand_in = |name: &str| ColumnInfo::new(name, Ok((Type::Null, ())));
    let mut tables = vec![own.clone()];
    loop {
        let doubt = match bind::bind(&parsed, &sql, &Vec::from_iter(&tables)) {
            Ok(query) => {
                // The others may have thresholds or not, and only a refusal in both cases is certain.
                let enforce = |mut query: Query, of_others: &Rules| {
                    let all = Vec::from_iter(
                        (0..tables.len()).map(|at| if at == 0 { rules } else { of_others }),
                    );
                    disclosure::enforce(&mut query, &Vec::from_iter(&tables), &all)
                };
                if let Err(refusal) = enforce(query, &Rules::default()) {
                    let of_others = Rules { min_group: rules.min_group, ..Rules::default() };
                    enforce(bind::bind(&parsed, &sql, &Vec::from_iter(&tables))?, &of_others)
                        .map_err(|_| refusal)?;
                }
                None
            }
            Err(Error::Missing(missing)) if missing.object == Object::Table => {
                // A table without any column would not be in scope.
                tables.push(TableInfo { name: missing.name, rows: 0, columns: vec![stand_in("")] });
                continue;
            }
            Err(Error::Missing(missing)) => {
                let lacks = |table: &&mut TableInfo<()>| {
                    table.columns.iter().all(|column| column.name != missing.name)
                };
                let lacking: Vec<_> = tables[1..].iter_mut().filter(lacks).collect();
                if lacking.is_empty() {
                    return Err(Error::Missing(missing));
                }
                lacking.into_iter().for_each(|table| table.columns.push(stand_in(&missing.name)));
                continue;
            }
            Err(error) if tables.len() == 1 => return Err(error),
            Err(error) => Some(error),
        };
        return Ok(Checked { others: tables.drain(1..).map(|table| table.name).collect(), doubt });
    }
}
