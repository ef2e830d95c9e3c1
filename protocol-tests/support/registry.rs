//! A real schema registry, a relay that adds faults to it, and Confluent's serializers.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use super::*;

/// Its URL. It ends when this process does, as that closes its stdin.
pub static REGISTRY: LazyLock<String> = LazyLock::new(|| {
    let mut command = Command::new(script("registry"));
    let mut server = command.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).start();
    let mut log = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| Some(line.split_once("Listening on: ")?.1.to_owned()));
    std::thread::spawn(move || (log.count(), server));
    let url = format!("{}/apis/ccompat/v6", address.expect("the registry has not started"));
    eventually("its store is ready", || call_http("GET", &format!("{url}/subjects"), "").0 == 200);
    url
});

pub fn schema_file(name: &str) -> String {
    script(&format!("schemas/{name}"))
}

/// Registers an Avro record with these fields, and gives the prefix of its records.
pub fn register_record(fields: Value) -> Vec<u8> {
    let schema = json!({"type": "record", "name": "R", "fields": fields}).to_string();
    let url = format!("{}/subjects/{}/versions", *REGISTRY, unique("subject"));
    let (status, answer) = call_http("POST", &url, &json!({"schema": schema}).to_string());
    assert_eq!(status, 200, "{answer}");
    [&[0][..], &number::<i32>(&answer["id"]).to_be_bytes()].concat()
}

impl Topic {
    /// Runs `serdes.py`.
    pub fn confluent(&self, verb: &str, case: &str, registry: &str) -> Command {
        let mut command = Command::new(script("peers/python"));
        command.args([&script("peers/serdes.py"), verb, case, &self.brokers, &self.name, registry]);
        command
    }
}

/// Stands before the registry. It also gives each schema a GUID, as that registry is older than those.
pub struct RegistryRelay {
    pub url: String,
    /// Status codes to answer with in turns, in place of the registry. 0 cuts the connection.
    pub faults: Arc<Mutex<Vec<u16>>>,
    pub requests: Arc<Mutex<Vec<HttpRequest>>>,
}

impl RegistryRelay {
    /// It refuses requests whose `Authorization` is another.
    pub fn start(is_https: bool, authorization: &'static str) -> Self {
        const GUID: &str = "0a1b2c3d-0000-4000-8000-";
        let (faults, requests) = (Arc::<Mutex<Vec<_>>>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (script, log, registry) = (faults.clone(), requests.clone(), &*REGISTRY);
        let url = serve_http(is_https, move |request| {
            let (faults, log) = (script.lock().unwrap(), &mut log.lock().unwrap());
            log.push(request.clone());
            match faults.get(log.len() % faults.len().max(1)) {
                Some(0) => return None,
                Some(status) => return Some((*status, json!("a page of a proxy"))),
                None if request.header("authorization") != authorization => {
                    return Some((401, json!({"error_code": 401})));
                }
                None => {}
            }
            let path = request.path.replace(&format!("guids/{GUID}"), "ids/");
            let (status, mut answer) =
                call_http(&request.method, &format!("{registry}{path}"), &request.body);
            if let Some(id) = answer["id"].as_i64() {
                answer["guid"] = format!("{GUID}{id:012}").into();
            }
            Some((status, answer))
        });
        Self { url, faults, requests }
    }
}
