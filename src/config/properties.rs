//! The `key=value` files of the Java client and of librdkafka.

use std::sync::Arc;

use super::Origin;

/// One setting. It may hold a secret, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Property {
    pub origin: Origin,
    pub key: String,
    /// The value with its backslashes as written, which is how librdkafka's tools read it.
    pub raw: String,
}

impl Property {
    /// Returns the value with its backslash escapes resolved, as Java reads it.
    pub fn unescaped(&self) -> String {
        let (mut units, mut chars) = (Vec::new(), self.raw.chars());
        while let Some(c) = chars.next() {
            let c = match (c == '\\').then(|| chars.next()) {
                None => c,
                Some(Some('n')) => '\n',
                Some(Some('r')) => '\r',
                Some(Some('t')) => '\t',
                Some(Some('f')) => '\x0c',
                Some(Some('u')) => {
                    let digits = String::from_iter(chars.by_ref().take(4));
                    units.push(u16::from_str_radix(&digits, 16).unwrap_or(0xfffd));
                    continue;
                }
                Some(other) => other.unwrap_or('\\'),
            };
            units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
        }
        String::from_utf16_lossy(&units)
    }
}

pub(crate) fn parse_properties(text: &str, file: &str) -> Vec<Property> {
    parse_properties_with(text, file, |_| false)
}

/// In the value of a key that `has_no_escapes`, a last backslash does not continue the line.
pub(crate) fn parse_properties_with(
    text: &str,
    file: &str,
    has_no_escapes: fn(&str) -> bool,
) -> Vec<Property> {
    let file: Arc<str> = file.into();
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']).map(str::trim_start));
    let mut properties = Vec::new();
    while let Some((number, line)) =
        lines.find(|(_, line)| !line.is_empty() && !line.starts_with(['#', '!']))
    {
        let (mut whole, mut last) = (line.to_owned(), line);
        let has_escapes = !has_no_escapes(split_key(line).0);
        while has_escapes && ends_in_escape(last) {
            whole.pop();
            last = lines.next().map_or("", |(_, line)| line);
            whole.push_str(last);
        }
        let (key, rest) = split_key(&whole);
        let rest = rest.trim_start().strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
        // Trailing whitespace is dropped, except for a character that a backslash escapes.
        let mut end = rest.trim_end().len();
        if has_escapes && ends_in_escape(&rest[..end]) {
            end += rest[end..].chars().next().map_or(0, char::len_utf8);
        }
        properties.push(Property {
            origin: Origin::Line(file.clone(), number),
            key: key.into(),
            raw: rest[..end].into(),
        });
    }
    properties
}

fn split_key(line: &str) -> (&str, &str) {
    line.split_at(line.find(['=', ':', ' ', '\t']).unwrap_or(line.len()))
}

/// Whether it ends in an odd number of backslashes.
fn ends_in_escape(text: &str) -> bool {
    (text.len() - text.trim_end_matches('\\').len()) % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_continuations_and_escapes_are_read_as_in_java() {
        let text = "# c\\\r\n! c\r\na=1\r\n  b : x=y \r\nc  \\u00e9\\ud83d\\ude00\\n\\:\\\\\nd=one \\\n    two\\\n\ne\n";
        let read =
            |it: &Property| (it.origin.line().unwrap(), format!("{}={}", it.key, it.unescaped()));
        let expected = [(3, "a=1"), (4, "b=x=y"), (5, "c=é😀\n:\\"), (6, "d=one two"), (9, "e=")];
        assert_eq!(
            Vec::from_iter(parse_properties(text, "f").iter().map(read)),
            expected.map(|(line, it)| (line, it.into()))
        );
    }

    #[test]
    fn an_escaped_blank_at_the_end_is_kept_and_continues_nothing() {
        let properties = parse_properties("password=abc\\  \nb=2\\\\ \nc=3", "f");
        assert_eq!(
            Vec::from_iter(properties.iter().map(Property::unescaped)),
            ["abc ", "2\\", "3"]
        );
    }
}
