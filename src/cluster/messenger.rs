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
use super::frames::{CorrelationId, End, Frames, FramesHandle};
use super::socket::Socket;
use crate::wire::Request;

pub struct Messenger {
    inner: rskafka::messenger::Messenger<Frames>,
    pub frames_handle: Arc<FramesHandle>,
}

impl Messenger {
    pub fn new(socket: Box<dyn Socket>, client_id: Arc<str>, pool: Pool) -> Self {
        let frames_handle = Arc::<FramesHandle>::default();
        let stream = Frames::new(socket, frames_handle.clone(), pool);
        let mut inner =
            rskafka::messenger::Messenger::new(stream, size_of::<CorrelationId>(), client_id);
        inner.override_version_ranges(HashMap::from([(ANY_KEY, ANY_VERSION)]));
        Self { inner, frames_handle }
    }

    /// Sends a request, and gives the bytes of its response that follow the correlation id.
    pub async fn exchange<R: Request>(&self, request: &R, version: i16) -> io::Result<Bytes> {
        let envelope = Envelope { request, version, frames_handle: &self.frames_handle };
        let Receipt(id) = self.inner.request(envelope).await.map_err(io::Error::other)?;
        self.frames_handle.take(id).ok_or_else(|| io::Error::other("the answer went missing"))
    }
}

/// Cuts the stream, or rskafka would keep waiting on a write that the broker never reads.
impl Drop for Messenger {
    fn drop(&mut self) {
        self.frames_handle.cut(End::Broken("the connection is no longer needed".into()));
    }
}

/// A wrapper that lets rskafka send any of our requests. rskafka fixes the API key and version at
/// compile time, but we choose the version per request. So the envelope declares placeholders, and
/// overwrites them in the encoded header.
struct Envelope<'a, R> {
    request: &'a R,
    version: i16,
    frames_handle: &'a FramesHandle,
}

const ANY_KEY: ApiKey = ApiKey::ApiVersions;
const ANY_VERSION: ApiVersionRange =
    ApiVersionRange::new(ApiVersion(Int16(0)), ApiVersion(Int16(0)));

impl<R> RequestBody for Envelope<'_, R> {
    type ResponseBody = Receipt;

    const API_KEY: ApiKey = ANY_KEY;
    const API_VERSION_RANGE: ApiVersionRange = ANY_VERSION;
    // rskafka must never handle the headers' tagged fields, because we treat them as part of the
    // body.
    const FIRST_TAGGED_FIELD_IN_REQUEST_VERSION: ApiVersion = ApiVersion(Int16(i16::MAX));
}

impl<R: Request> WriteVersionedType<Vec<u8>> for Envelope<'_, R> {
    /// `frame` holds the header: key, version, correlation id and client id.
    fn write_versioned(
        &self,
        frame: &mut Vec<u8>,
        _: ApiVersion,
    ) -> Result<(), WriteVersionedError> {
        frame[..2].copy_from_slice(&R::KEY.to_be_bytes());
        frame[2..4].copy_from_slice(&self.version.to_be_bytes());
        self.frames_handle.expect(id_at(frame, 4));
        frame.reserve(self.request.size_hint());
        *frame = self.request.encode(self.version, std::mem::take(frame));
        Ok(())
    }
}

/// The correlation id under which a response's body is stored in the `FramesHandle`.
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
