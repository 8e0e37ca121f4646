//! Refuses a filter that is nested so deep that parsing or compiling it could overflow the stack.
//!
//! jaq recurses once for each bracket. It also recurses along a chain such as `a | b | c`, `1, 2, 3` or `- - 1`, so the
//! number of tokens in a row is limited too.

use jaq_core::load::lex::{StrPart, Tok, Token};

use super::filter_text_scanner::SourceScanner;

/// A stack on which any filter within these limits can be compiled. An unoptimized build takes up to 9 KiB a token.
pub(super) const COMPILE_STACK_BYTES: usize = 128 << 20;

/// How many brackets and strings may be open at once. The deepest body still fits in a filter as a literal.
pub(super) const MAX_BRACKET_DEPTH: usize = 128;

/// The most tokens in a row. A bracket's tokens count together with those of the brackets around it.
pub(super) const MAX_CHAIN_TOKENS: usize = 10_000;

/// Fails if brackets are nested too deep. This must pass before jaq's lexer is given `code`.
pub(super) fn check_bracket_depth(code: &str) -> Result<(), String> {
    let mut scanner = SourceScanner::new(code);
    while scanner.next_piece().is_some() {
        if scanner.depth() > MAX_BRACKET_DEPTH {
            return Err(format!("its brackets are nested deeper than the limit of {MAX_BRACKET_DEPTH}"));
        }
    }
    Ok(())
}

/// Fails if there are too many tokens in a row. This must pass before jaq's parser is given `tokens`.
pub(super) fn check_chain_length(tokens: &[Token<&str>]) -> Result<(), String> {
    if longest_chain(tokens) > MAX_CHAIN_TOKENS {
        return Err(format!("it has more than the limit of {MAX_CHAIN_TOKENS} terms and operators in a row"));
    }
    Ok(())
}

fn longest_chain(tokens: &[Token<&str>]) -> usize {
    tokens.len() + tokens.iter().map(longest_chain_within).max().unwrap_or(0)
}

fn longest_chain_within(Token(_, token): &Token<&str>) -> usize {
    match token {
        Tok::Block(inner) => longest_chain(inner),
        // The parts of a string are joined like the terms of a sum.
        Tok::Str(parts) => {
            let mut interpolations = 0;
            let mut longest = 0;
            for part in parts {
                if let StrPart::Term(inner) = part {
                    interpolations += 1;
                    longest = longest.max(longest_chain_within(inner));
                }
            }
            interpolations + longest
        }
        _ => 0,
    }
}
