//! Carries our own messages on rskafka's `Messenger`, which frames, correlates and pipelines.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::Arc;

use bytes::Bytes;
use rskafka::messenger::RequestError;
use rskafka::protocol::api_key::ApiKey;
use rskafka::protocol::api_version::{ApiVersion, ApiVersionRange};
use rskafka::protocol::messages::{
    ReadVersionedError, ReadVersionedType, RequestBody, WriteVersionedError, WriteVersionedType,
};
use rskafka::protocol::primitives::Int16;

use super::frames::{Frames, MAX_FRAME_BYTES};

pub struct Messenger(rskafka::messenger::Messenger<Frames>);

impl Messenger {
    pub fn new(stream: Frames, client_id: Arc<str>) -> Self {
        let mut messenger = rskafka::messenger::Messenger::new(stream, MAX_FRAME_BYTES, client_id);
        let ranges = HashMap::from([(Envelope::API_KEY, Envelope::API_VERSION_RANGE)]);
        messenger.override_version_ranges(ranges);
        Self(messenger)
    }

    /// Sends a request's body, and gives what follows the correlation id in the answer.
    pub async fn exchange(
        &self,
        key: i16,
        version: i16,
        body: Vec<u8>,
    ) -> Result<Bytes, RequestError> {
        Ok(self.0.request(Envelope { key, version, body }).await?.0)
    }
}

/// Any request. rskafka fixes key and version at compile time and we choose them per request, so
/// the envelope goes by placeholders and writes the real ones over them.
struct Envelope {
    key: i16,
    version: i16,
    body: Vec<u8>,
}

const PLACEHOLDER: ApiVersion = ApiVersion(Int16(0));

impl RequestBody for Envelope {
    type ResponseBody = Answer;

    const API_KEY: ApiKey = ApiKey::ApiVersions;
    const API_VERSION_RANGE: ApiVersionRange = ApiVersionRange::new(PLACEHOLDER, PLACEHOLDER);
    // Never: the headers' tagged fields travel as part of our bodies.
    const FIRST_TAGGED_FIELD_IN_REQUEST_VERSION: ApiVersion = ApiVersion(Int16(i16::MAX));
}

impl WriteVersionedType<Vec<u8>> for Envelope {
    fn write_versioned(
        &self,
        frame: &mut Vec<u8>,
        _: ApiVersion,
    ) -> Result<(), WriteVersionedError> {
        frame[..2].copy_from_slice(&self.key.to_be_bytes());
        frame[2..4].copy_from_slice(&self.version.to_be_bytes());
        frame.extend_from_slice(&self.body);
        Ok(())
    }
}

struct Answer(Bytes);

impl ReadVersionedType<Cursor<Vec<u8>>> for Answer {
    /// Takes the buffer that the socket was read into, without a copy.
    fn read_versioned(
        frame: &mut Cursor<Vec<u8>>,
        _: ApiVersion,
    ) -> Result<Self, ReadVersionedError> {
        let frame = std::mem::take(frame);
        let start = frame.position() as usize;
        Ok(Self(Bytes::from(frame.into_inner()).slice(start..)))
    }
}
