use std::time::Duration;

use arrow_array::cast::AsArray;
use tokio::time::{sleep, timeout};

use super::{Api, Broker, Fault, Record};
use crate::*;

fn partition(number: i32) -> TopicPartition {
    TopicPartition::new("t", number)
}

fn broker_with(values: &[&str]) -> Broker {
    let broker = Broker::start_nodes(2).unwrap();
    broker.create_topic("t", 1);
    write(&broker, values);
    broker
}

fn write(broker: &Broker, values: &[&str]) {
    values.iter().for_each(|value| _ = broker.produce(&partition(0), [Record::new(*value)]));
}

fn config(broker: &Broker) -> InputConfigBuilder {
    InputConfig::builder()
        .brokers([broker.address()])
        .topics(["t"])
        .consumer_group("g")
        .fetch_wait_max_ms(50)
}

async fn connect(config: InputConfigBuilder) -> KafkaInput {
    KafkaInput::connect(config.build().unwrap()).await.unwrap()
}

/// Reads and acks `count` values, or gives the first error.
async fn take(input: &KafkaInput, count: usize) -> Result<Vec<String>> {
    let mut values = Vec::new();
    while values.len() < count {
        let Some((batch, ack)) = timeout(Duration::from_secs(60), input.read()).await.unwrap()?
        else {
            break;
        };
        values.extend(
            batch["__value__"]
                .as_binary_view()
                .iter()
                .flatten()
                .map(|it| String::from_utf8_lossy(it).into()),
        );
        ack.ack();
    }
    Ok(values)
}

#[tokio::test]
async fn every_request_survives_every_fault() {
    use Api::*;
    let apis = [
        ApiVersions,
        Metadata,
        FindCoordinator,
        DescribeGroups,
        OffsetFetch,
        ListOffsets,
        Fetch,
        OffsetCommit,
    ];
    let protocols = [
        (GroupProtocol::Classic, [JoinGroup, SyncGroup]),
        (GroupProtocol::Consumer, [ConsumerGroupHeartbeat, ConsumerGroupDescribe]),
    ];
    for (protocol, own) in protocols {
        let broker = broker_with(&["a", "b"]);
        for api in apis.into_iter().chain(own) {
            let faults = [
                Fault::Error(ErrorCode::REQUEST_TIMED_OUT),
                Fault::DropRequest,
                Fault::DropResponse,
                Fault::Delay(Duration::from_millis(20)),
            ];
            faults.into_iter().for_each(|fault| broker.script(api, fault));
        }
        let input = connect(config(&broker).group_protocol(protocol).until(Until::End)).await;
        assert_eq!(take(&input, 9).await.unwrap(), ["a", "b"]);
        input.close().await.unwrap();
        assert_eq!(broker.committed("g", &partition(0)), Some(2));
        assert!(apis.into_iter().chain(own).all(|api| broker.requests(api) >= 4));
    }
}

#[tokio::test]
async fn reading_follows_leaders_and_coordinators_over_dropped_connections() {
    let broker = broker_with(&[]);
    let input = connect(config(&broker)).await;
    for round in 1..5 {
        broker.move_leader(&partition(0), round % 2);
        broker.move_coordinator(round % 2);
        if round > 2 {
            broker.drop_connections();
        }
        write(&broker, &["v"]);
        assert_eq!(take(&input, 1).await.unwrap(), ["v"]);
        input.commit().await.unwrap();
        assert_eq!(broker.committed("g", &partition(0)), Some(round.into()));
    }
}

#[tokio::test]
async fn a_failed_look_up_of_the_commit_is_not_taken_for_none() {
    let broker = broker_with(&["old"]);
    let first = connect(config(&broker)).await;
    take(&first, 1).await.unwrap();
    first.close().await.unwrap();
    write(&broker, &["backlog"]);
    for code in [
        ErrorCode::STALE_MEMBER_EPOCH,
        ErrorCode::UNSTABLE_OFFSET_COMMIT,
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ] {
        broker.script(Api::OffsetFetch, Fault::Error(code));
    }
    let input = connect(
        config(&broker)
            .group_protocol(GroupProtocol::Consumer)
            .auto_offset_reset(OffsetReset::Latest),
    )
    .await;
    assert_eq!(take(&input, 1).await.unwrap(), ["backlog"]);
}

#[tokio::test]
async fn a_join_that_a_frozen_coordinator_holds_goes_to_its_successor() {
    let broker = broker_with(&["a"]);
    broker.script(Api::JoinGroup, Fault::Delay(Duration::from_secs(3600)));
    let input = connect(config(&broker)).await;
    while broker.requests(Api::JoinGroup) == 0 {
        sleep(Duration::from_millis(10)).await;
    }
    broker.move_coordinator(1);
    assert_eq!(take(&input, 1).await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_seek_before_the_commit_is_known_is_committed_all_the_same() {
    let broker = broker_with(&["a", "b"]);
    let first = connect(config(&broker)).await;
    take(&first, 2).await.unwrap();
    first.close().await.unwrap();
    broker.script(Api::OffsetFetch, Fault::Delay(Duration::from_millis(300)));
    let input = connect(config(&broker)).await;
    input.next_event().await.unwrap();
    input.seek(&partition(0), Start::Earliest).unwrap();
    input.close().await.unwrap();
    assert_eq!(broker.committed("g", &partition(0)), Some(0));
}

#[tokio::test]
async fn a_refused_commit_is_the_callers_to_see() {
    let broker = broker_with(&["a"]);
    let input = connect(config(&broker)).await;
    take(&input, 1).await.unwrap();
    broker.script(Api::OffsetCommit, Fault::Error(ErrorCode::GROUP_AUTHORIZATION_FAILED));
    assert!(
        input.commit().await.unwrap_err().to_string().contains("access to the group is denied")
    );
}

#[tokio::test]
async fn a_bounded_read_goes_on_to_its_end_after_a_truncation_behind_it() {
    // With one new record, the log ends just where the commit is.
    for new in [&["c"][..], &["c", "d", "e"]] {
        let broker = broker_with(&["a", "b", "lost"]);
        let first = connect(config(&broker)).await;
        take(&first, 3).await.unwrap();
        first.close().await.unwrap();
        broker.truncate(&partition(0), 2);
        write(&broker, new);
        let input = connect(config(&broker).until(Until::End)).await;
        assert_eq!(take(&input, 9).await.unwrap(), new);
        assert_eq!(input.stats().data_losses, 1);
    }
}

#[tokio::test]
async fn a_bounded_read_ends_when_a_truncation_takes_its_end() {
    let broker = broker_with(&["a", "b", "lost"]);
    let input = connect(config(&broker).until(Until::End)).await;
    input.next_event().await.unwrap();
    input.pause(&[partition(0)]).unwrap();
    broker.truncate(&partition(0), 2);
    sleep(Duration::from_millis(200)).await;
    input.resume(&[partition(0)]).unwrap();
    assert_eq!((take(&input, 9).await.unwrap().len(), input.stats().data_losses), (2, 1));
}

#[test]
fn records_come_back_as_they_were_written_and_the_ports_close_with_the_broker() {
    let broker = broker_with(&["gone"]);
    let written = [
        Record::new("v").with_key("k").with_header("h", "x").with_timestamp(5),
        Record::tombstone("k"),
    ];
    assert_eq!(broker.produce(&partition(0), written.clone()), 1..3);
    assert_eq!(broker.produce(&partition(0), []), 3..3);
    broker.delete_records(&partition(0), 1);
    let expected = (1..).zip(written).map(|(offset, record)| Record { offset, ..record });
    assert_eq!(broker.records(&partition(0)), Vec::from_iter(expected));

    let mut connection =
        std::net::TcpStream::connect(broker.address().split(',').next().unwrap()).unwrap();
    drop(broker);
    assert!(!matches!(std::io::Read::read(&mut connection, &mut [0]), Ok(1..)));
}
