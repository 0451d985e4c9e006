//! Parses a statement, within limits that keep its tree shallow enough for an enclave's stack.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use sqlparser::ast::{ObjectName, Query};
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

/// Gives each `?` its number, and returns the names of all parameters, in lower case.
fn name_parameters(tokens: &mut [TokenWithSpan]) -> Result<BTreeSet<String>> {
    let (mut names, mut marks, mut has_named) = (BTreeSet::new(), 0, false);
    for TokenWithSpan { token, .. } in tokens {
        let Token::Placeholder(name) = token else { continue };
        if name == "?" {
            marks += 1;
            *name = format!("${marks}");
        } else {
            has_named = true;
        }
        names.insert(name[1..].to_lowercase());
    }
    if marks > 0 && has_named {
        refuse!("a statement can have parameters such as ? or such as $name, but not both");
    }
    Ok(names)
}

/// Drops the `[NOT] MATERIALIZED` of `WITH`, which changes no result.
fn drop_hints(tokens: &mut Vec<TokenWithSpan>) {
    for at in (0..tokens.len()).rev() {
        let word = |index: usize| tokens.get(at + index).map(|own| keyword(&own.token));
        let words = match [0, 1, 2].map(word) {
            [Some(Keyword::AS), Some(Keyword::MATERIALIZED), _] => 1,
            [Some(Keyword::AS), Some(Keyword::NOT), Some(Keyword::MATERIALIZED)] => 2,
            _ => continue,
        };
        if tokens.get(at + 1 + words).is_some_and(|next| next.token == Token::LParen) {
            tokens.drain(at + 1..=at + words);
        }
    }
}

fn starts_query(token: &Token) -> bool {
    *token == Token::LParen
        || matches!(keyword(token), Keyword::SELECT | Keyword::WITH | Keyword::VALUES)
}

pub(crate) fn parse(text: &str) -> Result<Parsed> {
    let mut tokens = tokenise(text)?;
    let parameters = name_parameters(&mut tokens)?;
    // The dialect would let `||` bind as tightly as `*`. Any other operator comes after `+`, as it should.
    for TokenWithSpan { token, .. } in
        tokens.iter_mut().filter(|own| own.token == Token::StringConcat)
    {
        *token = Token::CustomBinaryOperator("||".into());
    }
    drop_hints(&mut tokens);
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
            let mode =
                if parser.parse_keyword(Keyword::ANALYZE) { Mode::Analyse } else { Mode::Explain };
            parser.parse_query().map(|query| (Body::Query(query), mode))
        }
        Keyword::DESCRIBE | Keyword::DESC => {
            parser.advance_token();
            let body = match starts_query(&parser.peek_token_ref().token) {
                true => parser.parse_query().map(Body::DescribeQuery),
                false => parser.parse_object_name(false).map(Body::DescribeTable),
            };
            body.map(|body| (body, Mode::Run))
        }
        word if word == Keyword::NoKeyword || starts_query(&first) => {
            parser.parse_query().map(|query| (Body::Query(query), Mode::Run))
        }
        word => refuse!(
            "{word:?} is not supported: a statement must begin with SELECT, DESCRIBE or EXPLAIN"
        ),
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
        Ok((body, mode)) => Ok(Parsed { body, mode, parameters }),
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
    pub(crate) body: Body,
    pub(crate) mode: Mode,
    /// Their names, in lower case.
    pub(crate) parameters: BTreeSet<String>,
}

pub(crate) enum Body {
    Query(Box<Query>),
    DescribeQuery(Box<Query>),
    DescribeTable(ObjectName),
}
