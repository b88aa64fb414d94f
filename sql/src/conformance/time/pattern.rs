//! Splits a template pattern of `to_char`, `to_timestamp` or `to_date` into fields and literal text.

use datafusion::common::{Result, plan_err};

/// A keyword precedes every keyword that is its prefix.
const KEYWORDS: [&str; 57] = [
    "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "CC", "DAY", "DDD", "DD", "DY", "D", "FF1", "FF2", "FF3", "FF4", "FF5",
    "FF6", "FX", "HH24", "HH12", "HH", "IDDD", "ID", "IW", "IYYY", "IYY", "IY", "I", "J", "MI", "MM", "MONTH", "MON",
    "MS", "OF", "P.M.", "PM", "Q", "RM", "SSSSS", "SSSS", "SS", "TM", "TZH", "TZM", "TZ", "US", "WW", "W", "Y,YYY",
    "YYYY", "YYY", "YY", "Y", "SP", "FM",
];
/// These may also be capitalised.
const NAME_KEYWORDS: [&str; 4] = ["DAY", "DY", "MONTH", "MON"];
pub(super) const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const DAY_NAMES: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LetterCase {
    Upper,
    Lower,
    Capitalised,
}

impl LetterCase {
    /// `text` is capitalised.
    pub(super) fn apply(self, text: &str) -> String {
        match self {
            Self::Upper => text.to_ascii_uppercase(),
            Self::Lower => text.to_ascii_lowercase(),
            Self::Capitalised => text.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct PatternField {
    /// In upper case.
    pub keyword: &'static str,
    pub letter_case: LetterCase,
    /// The prefix `FM`.
    pub suppresses_padding: bool,
    /// The suffix `TH` or `th`.
    pub ordinal_suffix: Option<LetterCase>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token {
    Field(PatternField),
    Character(char),
    Quoted(char),
}

pub(super) fn parse_pattern(pattern: &str) -> Result<Vec<Token>> {
    if pattern.as_bytes().windows(2).any(|pair| pair[0] == b'%' && pair[1].is_ascii_alphabetic()) {
        return plan_err!(
            "{pattern:?} is a strftime pattern; write a PostgreSQL pattern such as 'YYYY-MM-DD HH24:MI:SS'"
        );
    }
    let (mut rest, mut tokens, mut is_quoted) = (pattern, Vec::new(), false);
    while let Some(character) = rest.chars().next() {
        if !is_quoted && let Some((field, tail)) = split_field(rest) {
            if ["TM", "SP", "FM", "FX"].contains(&field.keyword) {
                return plan_err!("the modifier {} is not supported at this position of {pattern:?}", field.keyword);
            }
            tokens.push(Token::Field(field));
            rest = tail;
            continue;
        }
        rest = &rest[character.len_utf8()..];
        match (character, rest.chars().next()) {
            ('"', _) => is_quoted = !is_quoted,
            ('\\', Some(escaped)) if is_quoted || escaped == '"' => {
                tokens.push(Token::Quoted(escaped));
                rest = &rest[escaped.len_utf8()..];
            }
            _ if is_quoted => tokens.push(Token::Quoted(character)),
            _ => tokens.push(Token::Character(character)),
        }
    }
    Ok(tokens)
}

fn split_field(text: &str) -> Option<(PatternField, &str)> {
    let split_keyword = |text: &'_ str| {
        KEYWORDS.into_iter().find_map(|keyword| {
            let written = text.get(..keyword.len()).filter(|written| written.eq_ignore_ascii_case(keyword))?;
            let is_lower = |part: &str| !part.bytes().any(|byte| byte.is_ascii_uppercase());
            match () {
                () if written == keyword => Some((keyword, LetterCase::Upper)),
                () if is_lower(written) => Some((keyword, LetterCase::Lower)),
                () => (NAME_KEYWORDS.contains(&keyword) && is_lower(&written[1..]))
                    .then_some((keyword, LetterCase::Capitalised)),
            }
        })
    };
    let unprefixed =
        text.strip_prefix("FM").or_else(|| text.strip_prefix("fm")).filter(|rest| split_keyword(rest).is_some());
    let (keyword, letter_case) = split_keyword(unprefixed.unwrap_or(text))?;
    let rest = &unprefixed.unwrap_or(text)[keyword.len()..];
    let (ordinal_suffix, rest) = match (rest.strip_prefix("TH"), rest.strip_prefix("th")) {
        (Some(rest), _) => (Some(LetterCase::Upper), rest),
        (_, Some(rest)) => (Some(LetterCase::Lower), rest),
        _ => (None, rest),
    };
    Some((PatternField { keyword, letter_case, suppresses_padding: unprefixed.is_some(), ordinal_suffix }, rest))
}
