use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::{HeaderMap, Method};
use hyper_util::client::proxy::matcher::Matcher;

use super::*;
use crate::config::FromNode;

type Heads = Arc<Mutex<Vec<String>>>;

/// Answers so many requests on each connection, and hangs up after reading the next one.
fn serve(answers: usize) -> (String, Heads) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").unwrap(), Heads::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), heads.clone());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
            for number in 0..=answers {
                let head = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty()));
                if head.is_empty() {
                    break;
                }
                seen.lock().unwrap().push(head.join("\n"));
                if number < answers {
                    (&socket).write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
                }
            }
        }
    });
    (url, heads)
}

fn client(url: &str, proxy: &str) -> Client {
    let (url, timeout) = (Url::from_text(url).unwrap(), Duration::from_secs(30));
    let service = Service { url, tls: None, headers: HeaderMap::new(), authorizer: None, timeout };
    Client::with_proxies(
        service,
        "the server",
        100,
        &Matcher::builder().all(proxy.to_owned()).build(),
    )
}

async fn post(client: &Client, path: &str) -> crate::Result<u16> {
    let answer = client.send(Method::POST, path, "text/plain", Default::default()).await?;
    Ok(answer.status.as_u16())
}

#[tokio::test]
async fn a_request_that_meets_a_stale_connection_is_sent_again_on_a_new_one() {
    let (url, heads) = serve(1);
    let client = client(&url, "");
    assert_eq!((post(&client, "/a").await, post(&client, "/b").await), (Ok(200), Ok(200)));
    let paths = Vec::from_iter(heads.lock().unwrap().iter().map(|head| head[5..7].to_owned()));
    assert_eq!(paths, ["/a", "/b", "/b"]);
}

#[tokio::test]
async fn a_request_that_fails_on_a_new_connection_is_not_repeated() {
    let (url, heads) = serve(0);
    assert!(post(&client(&url, ""), "/a").await.unwrap_err().is_retriable());
    assert_eq!(heads.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_proxy_gets_the_whole_url_and_its_login_but_nothing_for_loopback() {
    let ((proxy, proxied), (near, direct)) = (serve(1), serve(1));
    let proxy = proxy.replace("//", "//user:secret@");
    assert_eq!(post(&client("http://registry.invalid:81/base", &proxy), "/a").await, Ok(200));
    assert_eq!(post(&client(&near, &proxy), "/b").await, Ok(200));

    let (proxied, direct) = (proxied.lock().unwrap(), direct.lock().unwrap());
    assert!(
        proxied.len() == 1 && proxied[0].starts_with("POST http://registry.invalid:81/base/a ")
    );
    assert!(proxied[0].contains("proxy-authorization: Basic dXNlcjpzZWNyZXQ="));
    assert!(direct[0].starts_with("POST /b ") && !direct[0].contains("proxy-authorization"));
}

#[test]
fn any_text_stays_one_segment() {
    let segments = ["a.b-c_d~", "..", "a/b?c%é"].map(encode_segment);
    assert_eq!(segments, ["a.b-c_d~", "%2E%2E", "a%2Fb%3Fc%25%C3%A9"]);
}
