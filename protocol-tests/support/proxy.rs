//! A relay to the brokers that records traffic and can delay, change or cut it.
//!
//! It puts its own addresses into Metadata and FindCoordinator answers, so a client that starts
//! here stays here. Messages are decoded by the `kafka-protocol` crate, not by our own code.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
pub use kafka_protocol::messages::ApiKey;
use kafka_protocol::messages::{
    ApiVersionsResponse, FetchRequest, FetchResponse, FindCoordinatorResponse, MetadataResponse,
    RequestHeader, ResponseHeader,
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
    /// Delays it, and then waits for the answer even if the client has hung up meanwhile.
    Strand(Duration),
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
    /// The loopback address to listen on, if not that of the broker's host.
    ip: Option<IpAddr>,
    fronts: Mutex<HashMap<String, u16>>,
    /// The proxy whose addresses this one gives out, if not its own.
    advertised: Mutex<Option<Arc<Shared>>>,
    rule: Mutex<Option<Rule>>,
    log: Mutex<Vec<Frame>>,
    keeps_no_log: AtomicBool,
}

impl Proxy {
    pub fn to(brokers: &str) -> Self {
        Self::new(Shared::default(), brokers)
    }

    pub fn listening_on(ip: &str, brokers: &str) -> Self {
        Self::new(Shared { ip: Some(ip.parse().unwrap()), ..Shared::default() }, brokers)
    }

    fn new(shared: Shared, brokers: &str) -> Self {
        let shared = Arc::new(shared);
        let front = |broker: &str| match shared.ip {
            Some(ip) => SocketAddr::new(ip, shared.front_for(broker)).to_string(),
            None => format!("{}:{}", broker.split_once(':').unwrap().0, shared.front_for(broker)),
        };
        Self { address: Vec::from_iter(brokers.split(',').map(front)).join(","), shared }
    }

    pub fn advertise(&self, other: &Proxy) {
        *self.shared.advertised.lock().unwrap() = Some(other.shared.clone());
    }

    /// For long runs.
    pub fn keep_no_log(&self) {
        self.shared.keeps_no_log.store(true, Ordering::Relaxed);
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
                    whole: batch,
                });
            }
        }
        shapes
    }

    pub fn forget(&self) {
        self.shared.log.lock().unwrap().clear();
    }
}

/// With `KAFLETCH_CAPTURE` set to a folder, leaves small samples of the traffic there, laid out as
/// the fuzz targets' seeds.
impl Drop for Proxy {
    fn drop(&mut self) {
        let Ok(folder) = std::env::var("KAFLETCH_CAPTURE") else { return };
        let save = |target: &str, name: String, head: &[u8], body: &[u8]| {
            std::fs::create_dir_all(format!("{folder}/{target}")).unwrap();
            if body.len() < 2000 {
                std::fs::write(format!("{folder}/{target}/{name}"), [head, body].concat()).unwrap();
            }
        };
        for Frame { api, version, bytes, .. } in
            self.shared.log.lock().unwrap().iter().filter(|it| !it.is_request)
        {
            save(
                "responses",
                format!("{api:?}-v{version}"),
                &[*api as u8, *version as u8],
                &bytes[4..],
            );
        }
        for BatchShape { whole, body, codec, records, .. } in self.batches() {
            let name =
                format!("codec-{codec}-of-{}-{}", records.min(3), body.first().unwrap_or(&0) >> 7);
            save("record_batches", name.clone(), &[0xe0 | records as u8 & 3], &whole);
            if codec != 0 {
                save("decompressors", name, &[codec], &body);
            }
        }
    }
}

#[derive(Debug)]
pub struct BatchShape {
    pub offsets: std::ops::Range<i64>,
    pub records: i32,
    pub codec: u8,
    pub body: Bytes,
    whole: Bytes,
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

    /// If this lists the broker's versions, has it offer none of `api` above this one.
    pub fn limit_version(&mut self, api: ApiKey, version: i16) {
        if self.is(ApiKey::ApiVersions, false) && self.bytes[4..6] == [0, 0] {
            self.edit(|it: &mut ApiVersionsResponse| {
                let offers = it.api_keys.iter_mut().filter(|offer| offer.api_key == api as i16);
                offers.for_each(|offer| offer.max_version = offer.max_version.min(version));
            });
        }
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
            let listener =
                TcpListener::bind((self.ip.unwrap_or(Ipv4Addr::LOCALHOST.into()), 0)).unwrap();
            let (port, shared, broker) =
                (listener.local_addr().unwrap().port(), Arc::downgrade(self), broker.to_owned());
            thread::spawn(move || {
                listener.incoming().flatten().for_each(|client| _ = relay(client, &broker, &shared))
            });
            port
        })
    }

    fn redirect(self: &Arc<Self>, frame: &mut Frame) {
        let front = self.advertised.lock().unwrap().clone().unwrap_or(self.clone());
        let redirect = |host: &mut StrBytes, port: &mut i32| {
            if *port > 0 {
                *port = front.front_for(&format!("{host}:{port}")).into();
                front.ip.into_iter().for_each(|ip| *host = ip.to_string().into());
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
            shared
                .log
                .lock()
                .unwrap()
                .extend((!shared.keeps_no_log.load(Ordering::Relaxed)).then_some(frame));
            match action {
                Action::Pass => {}
                Action::Delay(delay) => thread::sleep(delay),
                Action::Strand(delay) => {
                    thread::sleep(delay);
                    to.write_all(&whole).ok()?;
                    thread::sleep(super::TIMEOUT);
                    return None;
                }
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
