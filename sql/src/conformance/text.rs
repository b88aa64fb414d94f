//! Case conversion, and the translation of PostgreSQL's patterns to those of the `regex` crate.

use arrow::datatypes::DataType::Utf8;
use datafusion::common::{Result, exec_err};

use crate::udf::Function;

/// For a pattern that is only tested.
pub(super) const REGEX_PATTERN: &str = "translate_regex";
/// For a pattern whose matched text is used.
pub(super) const REGEX_EXTRACTING_PATTERN: &str = "translate_extracting_regex";
pub(super) const REGEX_REPLACEMENT: &str = "translate_regex_replacement";
pub(super) const SIMILAR_PATTERN: &str = "translate_similar_pattern";

type Conversion = fn(&str) -> Result<String>;

pub(super) fn create_functions() -> Vec<Function> {
    let conversions: [(&str, Conversion); 7] = [
        ("initcap", |text| Ok(capitalize_words(text))),
        ("upper", |text| Ok(text.chars().map(convert_to_uppercase).collect())),
        ("lower", |text| Ok(text.chars().map(convert_to_lowercase).collect())),
        (REGEX_PATTERN, translate_regex),
        (REGEX_EXTRACTING_PATTERN, |pattern| check_unambiguous_match(pattern).and_then(|()| translate_regex(pattern))),
        (REGEX_REPLACEMENT, translate_replacement),
        (SIMILAR_PATTERN, translate_similar_pattern),
    ];
    let create = |(name, convert): (&str, Conversion)| {
        Function::with_types(name, (&[Utf8], 0), Utf8, move |call| call.map_to_text(|row| convert(row.get_text(0))))
    };
    conversions.map(create).into()
}

/// A character whose upper case has several characters, such as `ß`, is unchanged.
fn convert_to_uppercase(character: char) -> char {
    Some(character.to_uppercase()).filter(|mapped| mapped.len() == 1).and_then(|mut it| it.next()).unwrap_or(character)
}

fn convert_to_lowercase(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn capitalize_words(text: &str) -> String {
    let mut is_inside_word = false;
    let convert = |character: char| match std::mem::replace(&mut is_inside_word, character.is_alphanumeric()) {
        true => convert_to_lowercase(character),
        false => convert_to_uppercase(character),
    };
    text.chars().map(convert).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum PatternPart {
    Plain(char),
    Escaped(char),
    /// A character of a bracket expression, with its brackets.
    Bracketed(char),
}

fn split_pattern(pattern: &str) -> Result<Vec<PatternPart>> {
    let (mut characters, mut parts, mut depth) = (pattern.chars(), Vec::new(), 0);
    while let Some(character) = characters.next() {
        parts.push(match character {
            '\\' => characters.next().map_or_else(
                || exec_err!("the pattern {pattern:?} ends in a backslash"),
                |it| Ok(PatternPart::Escaped(it)),
            )?,
            '[' if depth > 0 && !characters.as_str().starts_with(':') => PatternPart::Escaped(character),
            '[' => {
                depth += 1;
                PatternPart::Bracketed(character)
            }
            _ if depth > 0 => {
                depth -= usize::from(character == ']');
                PatternPart::Bracketed(character)
            }
            _ => PatternPart::Plain(character),
        });
    }
    Ok(parts)
}

fn translate_escape(character: char) -> Result<String> {
    Ok(match character {
        'y' => r"\b".into(),
        'Y' => r"\B".into(),
        'm' => r"\b{start}".into(),
        'M' => r"\b{end}".into(),
        'Z' => r"\z".into(),
        '<' | '>' => character.into(),
        'b' | 'B' => return exec_err!(r"\{character} is not a word boundary in PostgreSQL's patterns; write \y or \Y"),
        _ => format!("\\{character}"),
    })
}

fn translate_regex(pattern: &str) -> Result<String> {
    let mut translated = String::new();
    for part in split_pattern(pattern)? {
        match part {
            PatternPart::Plain('.') => translated += "(?s:.)",
            PatternPart::Plain(character) | PatternPart::Bracketed(character) => translated.push(character),
            PatternPart::Escaped(character) => translated += &translate_escape(character)?,
        }
    }
    Ok(translated)
}

/// PostgreSQL takes the longest match, and the `regex` crate the first. This refuses the forms in which those differ.
fn check_unambiguous_match(pattern: &str) -> Result<()> {
    use PatternPart::Plain;
    let parts = split_pattern(pattern)?;
    let is_quantifier = |part: &PatternPart| matches!(part, Plain('*' | '+' | '?' | '}'));
    let quantifiers = parts
        .chunk_by(|a, b| (is_quantifier(a) || *a == Plain('(')) && *b == Plain('?'))
        .filter(|run| is_quantifier(&run[0]));
    let (lazy, greedy): (Vec<_>, Vec<_>) = quantifiers.partition(|run| run.len() > 1);
    let alternatives: Vec<_> = parts.split(|part| matches!(part, Plain('|'))).collect();
    let is_prefix_of_later = |index: usize| {
        let own = alternatives[index].rsplit(|part| *part == Plain('(')).next().unwrap_or_default();
        alternatives[index + 1..].iter().any(|later| later.starts_with(own))
    };
    if (!lazy.is_empty() && !greedy.is_empty()) || (0..alternatives.len()).any(is_prefix_of_later) {
        return exec_err!(
            "the pattern {pattern:?} has several matches at one position; put longer alternatives first, and do not mix lazy and greedy quantifiers"
        );
    }
    Ok(())
}

/// `$` has no meaning in PostgreSQL's replacement text.
fn translate_replacement(replacement: &str) -> Result<String> {
    let (mut characters, mut translated) = (replacement.chars(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '$' => translated += "$$",
            '\\' => match characters.next() {
                Some('&') => translated += "${0}",
                Some(group @ '1'..='9') => translated += &format!("${{{group}}}"),
                _ => return exec_err!(r"a backslash in the replacement {replacement:?} must start \1 to \9, or \&"),
            },
            _ => translated.push(character),
        }
    }
    Ok(translated)
}

fn translate_similar_pattern(pattern: &str) -> Result<String> {
    let mut translated = String::new();
    for part in split_pattern(pattern)? {
        match part {
            PatternPart::Plain('%') => translated += ".*",
            PatternPart::Plain('_') => translated.push('.'),
            PatternPart::Plain(character @ ('.' | '^' | '$')) => translated.extend(['\\', character]),
            PatternPart::Plain(character) | PatternPart::Bracketed(character) => translated.push(character),
            PatternPart::Escaped(character) => translated += &translate_escape(character)?,
        }
    }
    Ok(format!("(?s)^(?:{translated})$"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4096, rng_seed: proptest::test_runner::RngSeed::Fixed(18), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pattern_translation_keeps_literal_characters(pattern in r"[aä\\\[\]:|()*?.%_$&1y]{0,12}") {
            let _ = super::check_unambiguous_match(&pattern);
            for translate in [super::translate_regex, super::translate_similar_pattern, super::translate_replacement] {
                let count = |text: &str| text.matches('ä').count();
                prop_assert!(translate(&pattern).ok().is_none_or(|translated| count(&translated) == count(&pattern)));
            }
        }
    }
}
