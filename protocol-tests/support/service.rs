//! A service for the trigger to call, on hyper's server.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::runtime::Runtime;

use super::*;

#[derive(Debug, Clone)]
pub struct Call {
    pub at: Instant,
    pub headers: HeaderMap,
    pub size: usize,
    pub body: Value,
    pub answer: Answer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Answer {
    Status(u16),
    With(u16, &'static str, &'static str),
    /// After this many milliseconds.
    Late(u64, u16),
    Reset,
}

pub const OK: Answer = Answer::Status(200);

type Rule = Box<dyn FnMut(&Call) -> Answer + Send>;

pub struct Service {
    pub url: String,
    state: Arc<Mutex<(Rule, Vec<Call>)>>,
    _runtime: Runtime,
}

impl Call {
    pub fn places(&self) -> Vec<(i32, i64)> {
        items(&self.body["data"])
            .map(|it| (number(&it["partition"]), number(&it["offset"])))
            .collect()
    }
}

impl Service {
    pub fn start(rule: impl FnMut(&Call) -> Answer + Send + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/hook?a=b", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Box::new(rule) as Rule, Vec::new())));
        let shared = state.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let state = shared.clone();
                let service = service_fn(move |request| answer(request, state.clone()));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Self { url, state, _runtime: runtime }
    }

    pub fn rule(&self, rule: impl FnMut(&Call) -> Answer + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(rule);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().1.clone()
    }

    /// The records that have had a 2xx at once, in the order of their arrival.
    pub fn accepted(&self) -> Vec<(i32, i64)> {
        let calls = &self.state.lock().unwrap().1;
        calls
            .iter()
            .filter(|it| matches!(it.answer, Answer::Status(200..300)))
            .flat_map(Call::places)
            .collect()
    }

    pub fn entries(&self) -> Vec<Value> {
        self.calls()
            .iter()
            .flat_map(|call| items(&call.body["data"]).cloned().collect::<Vec<_>>())
            .collect()
    }

    /// A stream file.
    pub fn trigger(&self, topic: &Topic, input: Value, output: Value) -> Value {
        let output =
            merged(json!({"type": "http", "url": self.url, "retry_backoff_max_ms": 200}), output);
        let input = merged(json!({"layout": null, "auto_commit_interval_ms": 100}), input);
        json!({"input": topic.input_block(input), "output": output})
    }
}

async fn answer(
    request: Request<Incoming>,
    state: Arc<Mutex<(Rule, Vec<Call>)>>,
) -> std::io::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(std::io::Error::other)?.to_bytes();
    assert_eq!((head.method.as_str(), head.uri.to_string().as_str()), ("POST", "/hook?a=b"));
    let (size, body) = (body.len(), serde_json::from_slice(&body).unwrap());
    let call = Call { at: Instant::now(), headers: head.headers, size, body, answer: OK };
    let answer = {
        let (rule, calls) = &mut *state.lock().unwrap();
        let answer = rule(&call);
        calls.push(Call { answer, ..call });
        answer
    };
    let response = match answer {
        Answer::Status(status) => Response::builder().status(status),
        Answer::With(status, name, value) => Response::builder().status(status).header(name, value),
        Answer::Late(pause, status) => {
            tokio::time::sleep(millis(pause)).await;
            Response::builder().status(status)
        }
        Answer::Reset => return Err(std::io::ErrorKind::ConnectionReset.into()),
    };
    Ok(response.body(Full::from("so \x1b[31mit is")).unwrap())
}
