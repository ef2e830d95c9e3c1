//! The protocol's primitive types, in their classic and flexible encodings.

use bytes::{Buf, Bytes};

use super::ErrorCode;
use crate::partition::TopicId;

/// The most memory that the arrays of one decoded message may take. A million partitions take a
/// third of it.
const MAX_DECODED_BYTES: usize = 512 << 20;

/// The reason why bytes cannot be decoded as the expected message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends early")]
    Truncated,
    #[error("{0} bytes follow the end of the message")]
    TrailingBytes(usize),
    #[error("a length of {0} is impossible")]
    ImpossibleLength(i64),
    #[error("a varint is too long")]
    VarintTooLong,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("the message takes more than {MAX_DECODED_BYTES} bytes to decode")]
    TooLarge,
}

/// A value with an encoding on the wire.
pub trait Field: Sized {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError>;
    fn write(&self, writer: &mut Writer);
}

/// Reads one message, checking every length before it is trusted.
pub struct Reader {
    bytes: Bytes,
    version: i16,
    flexible: bool,
    allowance: usize,
}

impl Reader {
    pub fn new(bytes: Bytes, version: i16, flexible: bool) -> Self {
        Self { bytes, version, flexible, allowance: MAX_DECODED_BYTES }
    }

    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn read<T: Field>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    pub fn read_to_end<T: Field>(mut self) -> Result<T, DecodeError> {
        let value = self.read()?;
        match self.bytes.len() {
            0 => Ok(value),
            left => Err(DecodeError::TrailingBytes(left)),
        }
    }

    /// Calls `visit` with each tag and a reader confined to that field.
    pub fn tagged_fields(
        &mut self,
        mut visit: impl FnMut(u32, &mut Self) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.unsigned_varint()? {
            let tag = self.unsigned_varint()?;
            let len = self.unsigned_varint()?;
            let field = self.take(len as usize)?;
            let rest = std::mem::replace(&mut self.bytes, field);
            visit(tag, self)?;
            self.bytes = rest;
        }
        Ok(())
    }

    fn take(&mut self, len: usize) -> Result<Bytes, DecodeError> {
        if len > self.bytes.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(self.bytes.split_to(len))
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = *self.bytes.first_chunk().ok_or(DecodeError::Truncated)?;
        self.bytes.advance(N);
        Ok(bytes)
    }

    fn unsigned_varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0u64;
        for shift in (0..35).step_by(7) {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::VarintTooLong);
            }
        }
        Err(DecodeError::VarintTooLong)
    }

    /// Reads a length or a count, which non-flexible versions encode as the integer type `Classic`.
    /// Gives `None` for null.
    fn length<Classic: Field + Into<i64>>(&mut self) -> Result<Option<usize>, DecodeError> {
        let len = match self.flexible {
            true => i64::from(self.unsigned_varint()?) - 1,
            false => self.read::<Classic>()?.into(),
        };
        match usize::try_from(len) {
            // Every element takes at least a byte, so this bounds counts as well.
            Ok(len) if len <= self.bytes.len() => Ok(Some(len)),
            _ if len == -1 => Ok(None),
            _ => Err(DecodeError::ImpossibleLength(len)),
        }
    }
}

/// Writes one message.
pub struct Writer {
    bytes: Vec<u8>,
    version: i16,
    flexible: bool,
}

impl Writer {
    pub fn new(version: i16, flexible: bool) -> Self {
        Self::onto(Vec::new(), version, flexible)
    }

    /// Creates a writer that appends to `bytes`.
    pub fn onto(bytes: Vec<u8>, version: i16, flexible: bool) -> Self {
        Self { bytes, version, flexible }
    }

    pub fn version(&self) -> i16 {
        self.version
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    /// Encodes `value` on its own, to be passed to [`Self::tagged_fields`].
    pub fn detached(&self, value: &impl Field) -> Vec<u8> {
        let mut writer = Self::new(self.version, self.flexible);
        value.write(&mut writer);
        writer.finish()
    }

    pub fn tagged_fields(&mut self, fields: Vec<(u32, Vec<u8>)>) {
        if !self.flexible {
            return;
        }
        self.unsigned_varint(fields.len());
        for (tag, bytes) in fields {
            self.unsigned_varint(tag as usize);
            self.unsigned_varint(bytes.len());
            self.bytes.extend(bytes);
        }
    }

    fn unsigned_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    fn length(&mut self, len: Option<usize>) {
        match self.flexible {
            true => self.unsigned_varint(len.map_or(0, |len| len + 1)),
            false => len.map_or(-1, |len| len as i32).write(self),
        }
    }

    /// Settings validation keeps every string within the 16-bit length of non-flexible versions.
    fn string(&mut self, text: Option<&str>) {
        match self.flexible {
            true => self.length(text.map(str::len)),
            false => text.map_or(-1, |text| text.len() as i16).write(self),
        }
        self.bytes.extend_from_slice(text.unwrap_or_default().as_bytes());
    }

    fn blob(&mut self, bytes: Option<&[u8]>) {
        self.length(bytes.map(<[u8]>::len));
        self.bytes.extend_from_slice(bytes.unwrap_or_default());
    }

    pub fn blob_of(&mut self, head: &[u8], body: &[u8]) {
        self.length(Some(head.len() + body.len()));
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
    }

    fn array<T: Field>(&mut self, items: Option<&[T]>) {
        self.length(items.map(<[T]>::len));
        items.into_iter().flatten().for_each(|item| item.write(self));
    }
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.fixed().map(Self::from_be_bytes)
            }

            fn write(&self, writer: &mut Writer) {
                writer.bytes.extend(self.to_be_bytes());
            }
        }
    )*};
}

integer_fields!(i8, i16, i32, i64);

impl Field for bool {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<i8>()? != 0)
    }

    fn write(&self, writer: &mut Writer) {
        i8::from(*self).write(writer);
    }
}

impl Field for ErrorCode {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.read().map(Self)
    }

    fn write(&self, writer: &mut Writer) {
        self.0.write(writer);
    }
}

impl Field for TopicId {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.fixed().map(Self)
    }

    fn write(&self, writer: &mut Writer) {
        writer.bytes.extend(self.0);
    }
}

impl Field for Option<String> {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        let Some(len) = reader.length::<i16>()? else { return Ok(None) };
        // Kafka limits strings to this length, even in the compact encoding.
        if len > i16::MAX as usize {
            return Err(DecodeError::ImpossibleLength(len as i64));
        }
        let text = String::from_utf8(reader.take(len)?.to_vec());
        text.map(Some).map_err(|_| DecodeError::NotUtf8)
    }

    fn write(&self, writer: &mut Writer) {
        writer.string(self.as_deref());
    }
}

/// Does not copy: the result shares the message's buffer.
impl Field for Option<Bytes> {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        reader.length::<i32>()?.map(|len| reader.take(len)).transpose()
    }

    fn write(&self, writer: &mut Writer) {
        writer.blob(self.as_deref());
    }
}

impl<T: Field> Field for Option<Vec<T>> {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        let Some(count) = reader.length::<i32>()? else { return Ok(None) };
        let size = count.saturating_mul(size_of::<T>());
        reader.allowance = reader.allowance.checked_sub(size).ok_or(DecodeError::TooLarge)?;
        let mut items = Vec::with_capacity(count);
        for _ in 0..count {
            items.push(reader.read()?);
        }
        Ok(Some(items))
    }

    fn write(&self, writer: &mut Writer) {
        writer.array(self.as_deref());
    }
}

// A null in a non-nullable field is read as empty, because some Kafka-compatible brokers send one.

impl Field for String {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<Option<Self>>()?.unwrap_or_default())
    }

    fn write(&self, writer: &mut Writer) {
        writer.string(Some(self));
    }
}

impl Field for Bytes {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<Option<Self>>()?.unwrap_or_default())
    }

    fn write(&self, writer: &mut Writer) {
        writer.blob(Some(self));
    }
}

impl<T: Field> Field for Vec<T> {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(reader.read::<Option<Self>>()?.unwrap_or_default())
    }

    fn write(&self, writer: &mut Writer) {
        writer.array(Some(self));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read<T: Field>(bytes: &'static [u8], flexible: bool) -> Result<T, DecodeError> {
        Reader::new(Bytes::from_static(bytes), 0, flexible).read_to_end()
    }

    #[test]
    fn a_forged_count_is_refused_before_anything_is_allocated() {
        let classic = read::<Vec<i64>>(&[0x7f, 0xff, 0xff, 0xff, 0], false);
        assert_eq!(classic, Err(DecodeError::ImpossibleLength(i32::MAX.into())));
        let compact = read::<Vec<i64>>(&[0xff, 0xff, 0xff, 0xff, 0x0f], true);
        assert_eq!(compact, Err(DecodeError::ImpossibleLength(0xffff_fffe)));
        assert_eq!(read::<String>(&[0xff, 0xfe], false), Err(DecodeError::ImpossibleLength(-2)));
    }

    #[test]
    fn small_elements_cannot_decode_to_unbounded_memory() {
        let count = MAX_DECODED_BYTES / size_of::<String>() + 1;
        let mut bytes = (count as i32).to_be_bytes().to_vec();
        bytes.resize(4 + count, 0);
        let strings = Reader::new(bytes.into(), 0, false).read::<Vec<String>>();
        assert_eq!(strings, Err(DecodeError::TooLarge));
    }

    #[test]
    fn endless_varints_and_trailing_bytes_are_errors() {
        assert_eq!(read::<Bytes>(&[0x80; 8], true), Err(DecodeError::VarintTooLong));
        assert_eq!(read::<i8>(&[1, 2, 3], true), Err(DecodeError::TrailingBytes(2)));
    }
}
