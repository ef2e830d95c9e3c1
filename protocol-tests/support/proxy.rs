//! A relay to the brokers that records traffic and can delay, change or cut it.
//!
//! It puts its own addresses into Metadata and FindCoordinator answers, so a client that starts
//! here stays here. Messages are decoded by the `kafka-protocol` crate, not by our own code.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
pub use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::{
    FetchRequest, FetchResponse, FindCoordinatorResponse, MetadataResponse, RequestHeader,
    ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

/// A request or its answer, without the length before it.
#[derive(Clone)]
pub struct Frame {
    pub api: ApiKey,
    pub version: i16,
    pub is_request: bool,
    pub bytes: Vec<u8>,
    /// The broker's real address.
    pub broker: String,
    pub at: Instant,
}

pub enum Action {
    Pass,
    Delay(Duration),
    /// Sends this many bytes of the frame, and closes the connection.
    Cut(usize),
}

type Rule = Box<dyn FnMut(&mut Frame) -> Action + Send>;

pub struct Proxy {
    pub address: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    fronts: Mutex<HashMap<String, u16>>,
    rule: Mutex<Option<Rule>>,
    log: Mutex<Vec<Frame>>,
}

impl Proxy {
    pub fn to(brokers: &str) -> Self {
        let shared = Arc::<Shared>::default();
        let fronts: Vec<_> =
            brokers.split(',').map(|it| format!("127.0.0.1:{}", shared.front_for(it))).collect();
        Self { address: fronts.join(","), shared }
    }

    /// Replaces the rule that every frame is shown to.
    pub fn rule(&self, rule: impl FnMut(&mut Frame) -> Action + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn pass_all(&self) {
        self.rule(|_| Action::Pass);
    }

    pub fn frames(&self, api: ApiKey, is_request: bool) -> Vec<Frame> {
        let log = self.shared.log.lock().unwrap();
        log.iter()
            .filter(|frame| frame.api == api && frame.is_request == is_request)
            .cloned()
            .collect()
    }

    pub fn fetches(&self) -> Vec<FetchRequest> {
        self.frames(ApiKey::Fetch, true).iter().map(Frame::decode).collect()
    }

    pub fn fetched(&self) -> Vec<FetchResponse> {
        self.frames(ApiKey::Fetch, false).iter().map(Frame::decode).collect()
    }

    /// Each whole record batch that was fetched.
    pub fn batches(&self) -> Vec<BatchShape> {
        let topics = self.fetched().into_iter().flat_map(|response| response.responses);
        let mut shapes = Vec::new();
        for mut records in
            topics.flat_map(|topic| topic.partitions).filter_map(|partition| partition.records)
        {
            while let Some(size) = records
                .get(8..12)
                .map(|mut it| it.get_u32() as usize + 12)
                .filter(|it| *it <= records.len())
            {
                let batch = records.split_to(size);
                let (base, field) = ((&batch[..]).get_i64(), |at: usize| (&batch[at..]).get_i32());
                let offsets = base..base + i64::from(field(23)) + 1;
                shapes.push(BatchShape {
                    offsets,
                    records: field(57),
                    codec: batch[22] & 7,
                    body: batch.slice(61..),
                });
            }
        }
        shapes
    }

    pub fn forget(&self) {
        self.shared.log.lock().unwrap().clear();
    }
}

#[derive(Debug)]
pub struct BatchShape {
    pub offsets: std::ops::Range<i64>,
    pub records: i32,
    pub codec: u8,
    pub body: Bytes,
}

impl Frame {
    pub fn is(&self, api: ApiKey, is_request: bool) -> bool {
        self.api == api && self.is_request == is_request
    }

    pub fn decode<T: Decodable>(&self) -> T {
        T::decode(&mut &self.bytes[self.header_size()..], self.version).unwrap()
    }

    pub fn edit<T: Decodable + Encodable>(&mut self, edit: impl FnOnce(&mut T)) {
        let mut message = self.decode();
        edit(&mut message);
        self.bytes.truncate(self.header_size());
        message.encode(&mut self.bytes, self.version).unwrap();
    }

    fn header_size(&self) -> usize {
        let mut rest = &self.bytes[..];
        match self.is_request {
            true => drop(
                RequestHeader::decode(&mut rest, self.api.request_header_version(self.version))
                    .unwrap(),
            ),
            false => drop(
                ResponseHeader::decode(&mut rest, self.api.response_header_version(self.version))
                    .unwrap(),
            ),
        }
        self.bytes.len() - rest.len()
    }
}

impl Shared {
    fn front_for(self: &Arc<Self>, broker: &str) -> u16 {
        *self.fronts.lock().unwrap().entry(broker.into()).or_insert_with(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let (port, shared, broker) =
                (listener.local_addr().unwrap().port(), Arc::downgrade(self), broker.to_owned());
            thread::spawn(move || {
                listener.incoming().flatten().for_each(|client| _ = relay(client, &broker, &shared))
            });
            port
        })
    }

    fn redirect(self: &Arc<Self>, frame: &mut Frame) {
        let redirect = |host: &mut StrBytes, port: &mut i32| {
            if *port > 0 {
                *port = self.front_for(&format!("{host}:{port}")).into();
                *host = "127.0.0.1".into();
            }
        };
        match frame.api {
            _ if frame.is_request => {}
            ApiKey::Metadata => frame.edit(|it: &mut MetadataResponse| {
                it.brokers
                    .iter_mut()
                    .for_each(|broker| redirect(&mut broker.host, &mut broker.port));
            }),
            ApiKey::FindCoordinator => {
                frame.edit(|it: &mut FindCoordinatorResponse| redirect(&mut it.host, &mut it.port))
            }
            _ => {}
        }
    }
}

fn relay(client: TcpStream, broker: &str, shared: &Weak<Shared>) -> io::Result<()> {
    let server = TcpStream::connect(broker)?;
    let (asked, answering) = mpsc::channel();
    let note = move |bytes: &[u8]| {
        let kind = (ApiKey::try_from((&bytes[..]).get_i16()).unwrap(), (&bytes[2..]).get_i16());
        asked.send(kind).ok().map(|()| (kind, true))
    };
    pump(client.try_clone()?, server.try_clone()?, broker, shared, note);
    pump(server, client, broker, shared, move |_| Some((answering.recv().ok()?, false)));
    Ok(())
}

fn pump(
    mut from: TcpStream,
    mut to: TcpStream,
    broker: &str,
    shared: &Weak<Shared>,
    identify: impl Fn(&[u8]) -> Option<((ApiKey, i16), bool)> + Send + 'static,
) {
    let (broker, shared) = (broker.to_owned(), shared.clone());
    thread::spawn(move || {
        _ = to.set_nodelay(true);
        let mut forward = || {
            let mut length = [0; 4];
            from.read_exact(&mut length).ok()?;
            let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
            from.read_exact(&mut bytes).ok()?;
            let ((api, version), is_request) = identify(&bytes)?;
            let mut frame = Frame {
                api,
                version,
                is_request,
                bytes,
                broker: broker.clone(),
                at: Instant::now(),
            };
            let shared = shared.upgrade()?;
            shared.redirect(&mut frame);
            let action =
                shared.rule.lock().unwrap().as_mut().map_or(Action::Pass, |rule| rule(&mut frame));
            let whole = [&(frame.bytes.len() as u32).to_be_bytes()[..], &frame.bytes].concat();
            shared.log.lock().unwrap().push(frame);
            match action {
                Action::Pass => {}
                Action::Delay(delay) => thread::sleep(delay),
                Action::Cut(size) => {
                    return to.write_all(&whole[..size.min(whole.len())]).ok().and(None);
                }
            }
            to.write_all(&whole).ok()
        };
        while forward().is_some() {}
        _ = from.shutdown(Shutdown::Both);
        _ = to.shutdown(Shutdown::Both);
    });
}
