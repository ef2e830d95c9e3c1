//! Functions with a regular expression, which is compiled once.

use regex_lite::{Regex, RegexBuilder};

use super::{check_length, text};
use crate::expr::types::Type;
use crate::expr::value::{Computed, Value};

pub struct RegexCall {
    regex: Regex,
    action: Action,
}

enum Action {
    Matches,
    Extract { group: usize },
    Replace { replacement: String, is_global: bool },
}

impl RegexCall {
    /// `literals` are the arguments after the text. The error is a sentence.
    pub fn new(name: &str, literals: &[&Value<'_>]) -> Result<Self, String> {
        use Value::{Integer, Text};
        let (pattern, mut action, options) = match (name, literals) {
            ("regexp_matches", [Text(pattern), options @ ..]) => {
                (pattern, Action::Matches, options)
            }
            ("regexp_extract", [Text(pattern), Integer(group @ 0..=9), options @ ..]) => {
                (pattern, Action::Extract { group: *group as usize }, options)
            }
            ("regexp_extract", [Text(pattern)]) => (pattern, Action::Extract { group: 0 }, &[][..]),
            ("regexp_replace", [Text(pattern), Text(replacement), options @ ..]) => {
                let replacement = replacement.to_string();
                (pattern, Action::Replace { replacement, is_global: false }, options)
            }
            _ => return Err(format!("`{name}` does not take these arguments")),
        };
        let options = match options {
            [] => "",
            [Text(options)] => options,
            _ => return Err(format!("the options of `{name}` must be one string")),
        };
        let mut builder = RegexBuilder::new(pattern);
        for option in options.chars() {
            match (option, &mut action) {
                ('i' | 'c', _) => _ = builder.case_insensitive(option == 'i'),
                ('s', _) => _ = builder.dot_matches_new_line(true),
                ('g', Action::Replace { is_global, .. }) => *is_global = true,
                _ => return Err(format!("`{name}` has no option {option:?}")),
            }
        }
        let regex = builder.build().map_err(|why| format!("the pattern is not valid: {why}"))?;
        Ok(Self { regex, action })
    }

    pub fn result(&self) -> Type {
        if matches!(self.action, Action::Matches) { Type::Boolean } else { Type::Text }
    }

    pub fn apply(&self, all: &str) -> Computed<'static> {
        match &self.action {
            Action::Matches => Ok(Value::Boolean(self.regex.is_match(all))),
            Action::Extract { group } => text(
                self.regex.captures(all).and_then(|it| it.get(*group)).map_or("", |it| it.as_str()),
            ),
            Action::Replace { replacement, is_global } => {
                self.replace(all, replacement, if *is_global { usize::MAX } else { 1 })
            }
        }
    }

    /// In the replacement, `\1` to `\9` stand for the groups and `\0` for the whole match.
    fn replace(&self, all: &str, replacement: &str, most: usize) -> Computed<'static> {
        let (mut out, mut copied) = (String::new(), 0);
        for groups in self.regex.captures_iter(all).take(most) {
            let Some(whole) = groups.get(0) else { continue };
            out.push_str(&all[copied..whole.start()]);
            copied = whole.end();
            let mut rest = replacement.chars();
            while let Some(next) = rest.next() {
                let escaped = if next == '\\' { rest.next() } else { None };
                match escaped.and_then(|it| it.to_digit(10)) {
                    Some(group) => out.extend(groups.get(group as usize).map(|it| it.as_str())),
                    None => out.push(escaped.unwrap_or(next)),
                }
                check_length(out.len())?;
            }
        }
        text(out + &all[copied..])
    }
}
