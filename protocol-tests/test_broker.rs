//! Our in-process broker, with kcat on the far side.

use std::io::Write;
use std::process::{Command, Stdio};

use kafletch::testing::{Broker, Record};

use crate::support::*;

fn kcat(broker: &Broker, arguments: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["60", "kcat", "-q", "-b", broker.address()]).args(arguments.split(' '));
    command
}

#[tokio::test(flavor = "multi_thread")]
async fn kcat_produces_to_it_and_consumes_from_it_alone_and_in_a_group() {
    let broker = Broker::start_nodes(2).unwrap();
    broker.create_topic("t", 2);
    for (number, codec) in [(0, "none"), (1, "gzip"), (1, "snappy"), (1, "lz4"), (0, "zstd")] {
        let mut producer = kcat(&broker, &format!("-P -t t -p {number} -z {codec} -K : -H h=x"))
            .stdin(Stdio::piped())
            .start();
        writeln!(producer.0.stdin.take().unwrap(), "{codec}:{}", "v".repeat(200)).unwrap();
        assert_eq!(producer.exit_code(), Some(0));
    }
    let first = TopicPartition::new("t", 0);
    let record = broker.records(&first).pop().unwrap();
    assert_eq!(
        (record.offset, record.key, record.headers),
        (1, Some(b"zstd".into()), vec![("h".into(), Some(b"x".into()))])
    );
    broker.produce(&first, [Record::new("").with_key("ours")]);

    let expected = ["0@0=none", "0@1=zstd", "0@2=ours", "1@0=gzip", "1@1=snappy", "1@2=lz4"];
    for mode in ["-C -t t", "-X auto.offset.reset=earliest -G g t"] {
        assert_eq!(
            sorted(kcat(&broker, &format!("-e -f %p@%o=%k\\n {mode}")).succeeds().lines()),
            expected
        );
    }
    assert_eq!(broker.committed("g", &first), Some(3));
    let ours =
        InputConfig::builder().brokers([broker.address()]).topics(["t"]).layout(Layout::Records);
    assert_eq!(read_all(ours).await.len(), 6);
}
