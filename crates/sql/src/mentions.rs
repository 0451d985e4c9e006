//! What can be told of a statement from its words alone.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Result;
use crate::syntax::{keyword, tokenise};

/// The names in a statement, from which a host can tell what it need not read for it.
pub struct Mentions {
    words: BTreeSet<String>,
    tables: BTreeSet<String>,
    has_wildcard: bool,
}

impl Mentions {
    /// Fails only where running the statement would.
    pub fn of(text: &str) -> Result<Self> {
        let tokens = tokenise(text)?;
        let words = tokens.iter().filter_map(|token| match &token.token {
            Token::Word(word) => Some(word.value.to_lowercase()),
            _ => None,
        });
        let is_wildcard = |(at, pair): (usize, &[TokenWithSpan])| {
            let is_in_exists = at >= 2 && keyword(&tokens[at - 2].token) == Keyword::EXISTS;
            let starts_item = matches!(pair[0].token, Token::Comma | Token::Period)
                || matches!(
                    keyword(&pair[0].token),
                    Keyword::SELECT | Keyword::DISTINCT | Keyword::ALL
                );
            // As in `DISTINCT ON (a) *`.
            let ends_item = tokens.get(at + 2).is_some_and(|next| {
                next.token == Token::Comma
                    || matches!(
                        keyword(&next.token),
                        Keyword::FROM | Keyword::EXCLUDE | Keyword::REPLACE
                    )
            });
            (starts_item || ends_item) && pair[1].token == Token::Mul && !is_in_exists
        };
        // `FROM t AS x (a, b)` renames columns without naming them.
        let renames = |three: &[TokenWithSpan]| {
            let [table, alias, next] = [0, 1, 2].map(|index| &three[index].token);
            matches!((table, alias, next), (Token::Word(_), Token::Word(_), Token::LParen))
                && (keyword(table) == Keyword::AS
                    || [table, alias].map(keyword) == [Keyword::NoKeyword; 2])
        };
        let has_wildcard = describes_table(&tokens)
            || tokens.windows(2).enumerate().any(is_wildcard)
            || tokens.windows(3).any(renames)
            || tokens.iter().any(|token| keyword(&token.token) == Keyword::NATURAL);
        Ok(Self { words: words.collect(), tables: table_names(&tokens), has_wildcard })
    }

    /// Takes it that the statement also names these `columns`.
    pub fn add_columns<'a>(&mut self, columns: impl IntoIterator<Item = &'a String>) {
        self.words.extend(columns.into_iter().map(|name| name.to_lowercase()));
    }

    /// Whether the statement spells out this name.
    pub fn has_name(&self, name: &str) -> bool {
        self.words.contains(&name.to_lowercase())
    }

    /// Whether it has this name where a table can stand.
    pub fn has_table(&self, name: &str) -> bool {
        self.tables.contains(&name.to_lowercase())
    }

    /// Whether it may use a column of this name.
    pub fn has_column(&self, name: &str) -> bool {
        self.has_wildcard || self.has_name(name)
    }
}

fn describes_table(tokens: &[TokenWithSpan]) -> bool {
    matches!(tokens, [first, _, ..] if tokens.len() <= 3 && matches!(keyword(&first.token), Keyword::DESCRIBE | Keyword::DESC))
}

/// The words that start an item of a `FROM` clause, in lower case.
fn table_names(tokens: &[TokenWithSpan]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    // For each open bracket, whether what is around it is a `FROM` clause.
    let mut outer = Vec::new();
    let mut is_in_from = false;
    let mut previous = &Token::EOF;
    for TokenWithSpan { token, .. } in tokens {
        let is_after_separator = matches!(previous, Token::Comma | Token::LParen)
            || matches!(keyword(previous), Keyword::FROM | Keyword::JOIN);
        let starts_item =
            is_in_from && is_after_separator || describes_table(tokens) && *previous != Token::EOF;
        match (token, keyword(token)) {
            _ if *previous == Token::Period => {}
            (Token::LParen, _) => outer.push(core::mem::replace(&mut is_in_from, starts_item)),
            (Token::RParen, _) => is_in_from = outer.pop().unwrap_or(false),
            (_, Keyword::FROM) => is_in_from = true,
            (_, Keyword::SELECT) => is_in_from = false,
            (_, Keyword::BY) if matches!(keyword(previous), Keyword::GROUP | Keyword::ORDER) => {
                is_in_from = false;
            }
            (Token::Word(word), _) if starts_item => _ = names.insert(word.value.to_lowercase()),
            _ => {}
        }
        previous = token;
    }
    names
}
