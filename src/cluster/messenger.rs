//! Carries our own messages on rskafka's `Messenger`, which frames, correlates and pipelines.

use std::collections::HashMap;
use std::io::{self, Cursor};
use std::sync::Arc;

use bytes::Bytes;
use rskafka::protocol::api_key::ApiKey;
use rskafka::protocol::api_version::{ApiVersion, ApiVersionRange};
use rskafka::protocol::messages::{
    ReadVersionedError, ReadVersionedType, RequestBody, WriteVersionedError, WriteVersionedType,
};
use rskafka::protocol::primitives::Int16;

use super::buffers::Pool;
use super::frames::{CorrelationId, End, Frames, Hatch, Socket};

pub struct Messenger {
    inner: rskafka::messenger::Messenger<Frames>,
    pub hatch: Arc<Hatch>,
}

impl Messenger {
    pub fn new(socket: Box<dyn Socket>, client_id: Arc<str>, pool: Pool) -> Self {
        let hatch = Arc::<Hatch>::default();
        let stream = Frames::new(socket, hatch.clone(), pool);
        let mut inner =
            rskafka::messenger::Messenger::new(stream, size_of::<CorrelationId>(), client_id);
        inner.override_version_ranges(HashMap::from([(
            Envelope::API_KEY,
            Envelope::API_VERSION_RANGE,
        )]));
        Self { inner, hatch }
    }

    /// Sends a request's body, and gives what follows the correlation id in the answer.
    pub async fn exchange(&self, key: i16, version: i16, body: Vec<u8>) -> io::Result<Bytes> {
        let envelope = Envelope { key, version, body, hatch: &self.hatch };
        let Receipt(id) = self.inner.request(envelope).await.map_err(io::Error::other)?;
        self.hatch.take(id).ok_or_else(|| io::Error::other("the answer went missing"))
    }
}

/// rskafka would otherwise go on with a write that the broker never takes.
impl Drop for Messenger {
    fn drop(&mut self) {
        self.hatch.cut(End::Broken("the connection is no longer needed".into()));
    }
}

/// Any request. rskafka fixes key and version at compile time and we choose them per request, so
/// the envelope goes by placeholders and writes the real ones over them.
struct Envelope<'a> {
    key: i16,
    version: i16,
    body: Vec<u8>,
    hatch: &'a Hatch,
}

const PLACEHOLDER: ApiVersion = ApiVersion(Int16(0));

impl RequestBody for Envelope<'_> {
    type ResponseBody = Receipt;

    const API_KEY: ApiKey = ApiKey::ApiVersions;
    const API_VERSION_RANGE: ApiVersionRange = ApiVersionRange::new(PLACEHOLDER, PLACEHOLDER);
    // Never: the headers' tagged fields travel as part of our bodies.
    const FIRST_TAGGED_FIELD_IN_REQUEST_VERSION: ApiVersion = ApiVersion(Int16(i16::MAX));
}

impl WriteVersionedType<Vec<u8>> for Envelope<'_> {
    /// `frame` holds the header: key, version, correlation id and client id.
    fn write_versioned(
        &self,
        frame: &mut Vec<u8>,
        _: ApiVersion,
    ) -> Result<(), WriteVersionedError> {
        frame[..2].copy_from_slice(&self.key.to_be_bytes());
        frame[2..4].copy_from_slice(&self.version.to_be_bytes());
        self.hatch.expect(id_at(frame, 4));
        frame.extend_from_slice(&self.body);
        Ok(())
    }
}

/// Says which answer waits in the hatch.
struct Receipt(CorrelationId);

impl ReadVersionedType<Cursor<Vec<u8>>> for Receipt {
    fn read_versioned(
        frame: &mut Cursor<Vec<u8>>,
        _: ApiVersion,
    ) -> Result<Self, ReadVersionedError> {
        Ok(Self(id_at(frame.get_ref(), 0)))
    }
}

fn id_at(frame: &[u8], at: usize) -> CorrelationId {
    std::array::from_fn(|index| frame[at + index])
}
