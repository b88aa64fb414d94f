//! What can be told of SQL from its tokens alone, which is safe outside a worker.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::grammar::Grammar;

pub struct Statement<'a> {
    pub text: &'a str,
    /// Its tokens in lower case, without quotes, spaces and comments.
    pub words: Vec<String>,
    /// Whether a semicolon follows it.
    pub is_ended: bool,
}

/// Splits at semicolons, and leaves out empty statements. A text that is cut off within a string or a comment
/// is one statement.
pub fn statements(text: &str) -> Vec<Statement<'_>> {
    let Ok(tokens) = Tokenizer::new(&Grammar, text).tokenize_with_location() else {
        return vec![Statement { text, words: Vec::new(), is_ended: false }];
    };
    let places = (1..).zip(text.split_inclusive('\n')).scan(0, |start, (line, letters): (u64, &str)| {
        let offset = std::mem::replace(start, *start + letters.len());
        Some((1..).zip(letters.char_indices()).map(move |(column, (at, _))| ((line, column), offset + at)))
    });
    let (mut places, mut found, mut start, mut words) = (places.flatten(), Vec::new(), 0, Vec::new());
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::SemiColon => {
                let place = places.find(|(place, _)| *place == (span.start.line, span.start.column));
                let end = place.map_or(text.len(), |(_, at)| at);
                found.push(Statement { text: &text[start..end], words: std::mem::take(&mut words), is_ended: true });
                start = text.len().min(end + 1);
            }
            Token::Whitespace(_) => {}
            Token::Word(word) => words.push(word.value.to_lowercase()),
            Token::SingleQuotedString(word) => words.push(word.to_lowercase()),
            other => words.push(other.to_string()),
        }
    }
    found.push(Statement { text: &text[start..], words, is_ended: false });
    found.retain(|statement| !statement.words.is_empty());
    found
}

/// Whether a query has the parameter `$name`.
pub fn has_parameter(text: &str, name: &str) -> bool {
    let tokens = Tokenizer::new(&Grammar, text).tokenize().unwrap_or_default();
    tokens.contains(&Token::Placeholder(format!("${name}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let split = super::statements("SELECT 'ä;'; ; -- a;\r\nSELECT /* ; */ \"b;\"\n; SET x");
        let found: Vec<_> = split.iter().map(|it| (it.text, it.words.len(), it.is_ended)).collect();
        assert_eq!(
            found,
            [("SELECT 'ä;'", 2, true), (" -- a;\r\nSELECT /* ; */ \"b;\"\n", 2, true), (" SET x", 2, false)]
        );
    }
}
