//! Parses a statement, within limits that keep its tree shallow enough for an enclave's stack.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use sqlparser::ast::Query;
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::Result;
use crate::bind::MAX_RELATIONS;
use crate::error::{refuse, unsupported};

/// The longest statement.
pub const MAX_STATEMENT_BYTES: usize = 64 << 10;
/// The most parentheses and `CASE`s within one another. One with a `SELECT` takes 50 KiB of stack.
const MAX_NESTING: usize = 32;
/// The parser also descends for each operator of a higher precedence, and for each sign or `NOT`.
const MAX_RECURSION: usize = 3 * MAX_NESTING;
/// The most tokens between two commas. `a + b + c` is parsed in a loop, but its tree is as deep as
/// it is long, and is dropped by recursion.
const MAX_CHAIN_TOKENS: usize = 4000;

pub(crate) fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_STATEMENT_BYTES {
        refuse!("the statement has {} bytes, and the limit is {MAX_STATEMENT_BYTES}", text.len());
    }
    Ok(())
}

fn lex(text: &str) -> Result<Vec<TokenWithSpan>> {
    match Tokenizer::new(&GenericDialect {}, text).tokenize_with_location() {
        Ok(tokens) => Ok(tokens),
        Err(error) => refuse!("syntax error: {error}"),
    }
}

/// Refuses a comment that is more than one, or that would swallow lines.
fn check_comments(text: &str, tokens: &[TokenWithSpan]) -> Result<()> {
    let is_code = |token: &&TokenWithSpan| !matches!(token.token, Token::Whitespace(_));
    // The tokenizer puts the contents of such a comment in its place, as MySQL does.
    if text.contains("/*!")
        && lex(&text.replace("/*!", "/* "))?.iter().filter(is_code).count()
            != tokens.iter().filter(is_code).count()
    {
        unsupported!("a comment that starts with /*!");
    }
    for TokenWithSpan { token, .. } in tokens {
        if let Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) = token
            && comment.trim_end().contains('\r')
        {
            refuse!("a comment ends in a carriage return alone; end lines with a line feed");
        }
    }
    Ok(())
}

pub(crate) fn tokenise(text: &str) -> Result<Vec<TokenWithSpan>> {
    check_length(text)?;
    let mut tokens = lex(text)?;
    check_comments(text, &tokens)?;
    // `1_000` would be 1 with an alias.
    for pair in tokens.windows(2) {
        if let [Token::Number(digits, _), Token::Word(word)] = [&pair[0].token, &pair[1].token] {
            refuse!("syntax error: {digits}{word} is not a number");
        }
    }
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

pub(crate) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn check_shape(tokens: &[TokenWithSpan]) -> Result<()> {
    // For each open bracket: its tokens since the last comma, the longest chain in a bracket among
    // those, and its longest finished chain.
    let mut levels = vec![[0_usize; 3]];
    let mut set_operations = 0;
    for TokenWithSpan { token, .. } in tokens {
        let is_nested = levels.len() > 1;
        let [count, inner, longest] = levels.last_mut().expect("the outermost level stays");
        *count += 1;
        *longest = (*longest).max(*count + *inner);
        if *longest > MAX_CHAIN_TOKENS {
            refuse!(
                "an expression or a list of joins is longer than the limit of {MAX_CHAIN_TOKENS} tokens"
            );
        }
        match (token, keyword(token)) {
            (_, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::MINUS) => {
                (*count, *inner) = (0, 0);
                // Their chain too is a deep tree.
                set_operations += 1;
                if set_operations > MAX_RELATIONS {
                    refuse!(
                        "the statement has more set operations than the limit of {MAX_RELATIONS}"
                    );
                }
            }
            (Token::Comma, _) | (_, Keyword::WHEN) => (*count, *inner) = (0, 0),
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                levels.push([0; 3])
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END)
                if is_nested =>
            {
                let [.., closed] = levels.pop().expect("it is nested");
                levels.last_mut().into_iter().for_each(|[_, inner, _]| *inner = closed.max(*inner));
            }
            _ => {}
        }
        if levels.len() > MAX_NESTING + 1 {
            refuse!("the statement is nested more deeply than the limit of {MAX_NESTING} levels");
        }
    }
    Ok(())
}

pub(crate) fn parse(text: &str) -> Result<Parsed> {
    let tokens = tokenise(text)?;
    let Some(first) = tokens.first().map(|first| first.token.clone()) else {
        refuse!("the statement is empty");
    };
    check_shape(&tokens)?;
    let mut parser = Parser::new(&GenericDialect {})
        .with_recursion_limit(MAX_RECURSION)
        .with_tokens_with_locations(tokens);
    let parsed = match keyword(&first) {
        Keyword::EXPLAIN => {
            parser.advance_token();
            let analyze = parser.parse_keyword(Keyword::ANALYZE);
            parser
                .parse_query()
                .map(|query| (query, if analyze { Mode::Analyse } else { Mode::Explain }))
        }
        Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::NoKeyword => {
            parser.parse_query().map(|query| (query, Mode::Run))
        }
        word => refuse!("{word:?} is not supported: a statement must begin with SELECT or EXPLAIN"),
    };
    let finished = parsed.and_then(|parsed| {
        let has_ended = parser.consume_token(&Token::SemiColon);
        match parser.peek_token() {
            next if next.token == Token::EOF => Ok(parsed),
            next if has_ended => parser.expected("one statement", next),
            next => parser.expected("the end of the statement", next),
        }
    });
    match finished {
        Ok((query, mode)) => Ok(Parsed { query, mode }),
        Err(ParserError::ParserError(fault) | ParserError::TokenizerError(fault)) => {
            refuse!("syntax error: {fault}")
        }
        Err(ParserError::RecursionLimitExceeded) => {
            refuse!("the statement is nested more deeply than the limit of {MAX_NESTING} levels")
        }
    }
}

/// What is to be done with a query.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Its rows are wanted.
    Run,
    /// Its plan is.
    Explain,
    /// Its plan, and what each step has taken.
    Analyse,
}

pub(crate) struct Parsed {
    pub(crate) query: Box<Query>,
    pub(crate) mode: Mode,
}
