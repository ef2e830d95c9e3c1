//! Just enough DER to find a field in a certificate or a Kerberos message. Functions return `None`
//! for malformed input.

use bytes::Buf;

const CONTEXT: u8 = 0xa0;

// The indices of a certificate's fields, not counting its version.
const ISSUER: usize = 2;
const SUBJECT: usize = 4;
const PUBLIC_KEY: usize = 5;

/// One tagged value.
#[derive(Debug, Clone, Copy)]
pub struct Der<'a> {
    pub tag: u8,
    pub content: &'a [u8],
    /// The whole encoding, including the tag and the length.
    pub whole: &'a [u8],
}

impl<'a> Der<'a> {
    /// The value that `bytes` starts with.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (&[tag, first], rest) = bytes.split_first_chunk()?;
        let (digits, rest) = match first {
            ..=0x7f => (&bytes[1..2], rest),
            0x81..=0x84 => rest.split_at_checked(usize::from(first & 0x7f))?,
            _ => return None,
        };
        let content =
            rest.get(..digits.iter().fold(0, |len, digit| len << 8 | usize::from(*digit)))?;
        Some(Self { tag, content, whole: &bytes[..bytes.len() - rest.len() + content.len()] })
    }

    /// The first value inside this one.
    pub fn inner(self) -> Option<Self> {
        Self::parse(self.content)
    }

    /// The values inside this one, as far as they are well-formed.
    pub fn children(self) -> impl Iterator<Item = Der<'a>> {
        let mut rest = self.content;
        std::iter::from_fn(move || {
            Self::parse(rest).inspect(|child| rest = &rest[child.whole.len()..])
        })
    }

    /// The value of a sequence's field `[number]`.
    pub fn field(self, number: u8) -> Option<Self> {
        self.children().find(|child| child.tag == CONTEXT | number)?.inner()
    }

    pub fn integer(self) -> Option<i64> {
        let sign = if *self.content.first()? < 0x80 { 0 } else { -1 };
        (self.content.len() <= 8)
            .then(|| self.content.iter().fold(sign, |sum, byte| sum << 8 | i64::from(*byte)))
    }
}

/// A certificate's SubjectPublicKeyInfo.
pub fn public_key_of(certificate: &[u8]) -> Option<&[u8]> {
    certificate_field(certificate, PUBLIC_KEY)
}

/// Whether the subject of `issuer` is the issuer name in `certificate`. No signature is checked.
pub fn is_issuer_of(issuer: &[u8], certificate: &[u8]) -> bool {
    certificate_field(issuer, SUBJECT) == certificate_field(certificate, ISSUER)
}

/// Unlike rustls, this also reads X.509 version 1, which has no version field.
fn certificate_field(certificate: &[u8], place: usize) -> Option<&[u8]> {
    let fields = Der::parse(certificate)?.inner()?.children();
    Some(fields.skip_while(|field| field.tag == CONTEXT).nth(place)?.whole)
}

/// Takes a length-prefixed byte string from `rest`. The prefix is `width` bytes wide.
pub fn sized<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
    let length = rest.try_get_uint(width).ok()?;
    rest.split_off(..usize::try_from(length).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_checked_before_they_are_trusted() {
        let sequence =
            Der::parse(b"\x30\x81\x0a\xa0\x03\x02\x01\x05\xa2\x03\x02\x01\xfe!").unwrap();
        assert_eq!(
            [0, 1, 2].map(|it| sequence.field(it).and_then(Der::integer)),
            [Some(5), None, Some(-2)]
        );
        for bytes in [
            &b""[..],
            b"\x30",
            b"\x30\x02x",
            b"\x30\x80",
            b"\x30\x84\xff\xff\xff\xff",
            b"\x30\x88\xff\xff\xff\xff\xff\xff\xff\xff",
        ] {
            assert!(Der::parse(bytes).is_none());
        }
    }
}
