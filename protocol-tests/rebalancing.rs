//! Cooperative rebalancing, the consumer protocol, static members and topic patterns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use kafka_protocol::messages::{JoinGroupResponse, OffsetCommitRequest, OffsetCommitResponse};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Protocol {
    Range,
    Cooperative,
    Consumer,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Client {
    Kafletch,
    Java,
    Librdkafka,
}

impl Protocol {
    /// All that the broker has.
    fn all() -> Vec<Self> {
        [Self::Range, Self::Cooperative]
            .into_iter()
            .chain(broker_is_from(4, 0).then_some(Self::Consumer))
            .collect()
    }

    fn ours(self, topic: &Topic) -> InputConfigBuilder {
        let member = topic.member().session_timeout_ms(6000);
        match self {
            Self::Range => member.assignors([Assignor::Range]),
            Self::Cooperative => member.assignors([Assignor::CooperativeSticky]),
            Self::Consumer => member.group_protocol(GroupProtocol::Consumer),
        }
    }

    fn theirs(self, client: Client, topic: &Topic) -> PeerMember {
        let (peer, names) = match client {
            Client::Java => (
                &*JAVA,
                ["RangeAssignor", "CooperativeStickyAssignor"]
                    .map(|it| format!("org.apache.kafka.clients.consumer.{it}")),
            ),
            _ => (&*LIBRDKAFKA, ["range", "cooperative-sticky"].map(String::from)),
        };
        let config = match self {
            Self::Consumer => json!({"group.protocol": "consumer"}),
            classic => json!({"partition.assignment.strategy": names[classic as usize]}),
        };
        PeerMember::join(peer, topic, config)
    }
}

/// A member of ours that reads and acks on a task of its own.
struct Reader {
    input: Arc<KafkaInput>,
    seen: Arc<Mutex<Seen>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Seen {
    rows: Vec<(i32, i64)>,
    revoked: Vec<i32>,
    lost: Vec<i32>,
}

impl Reader {
    async fn start(config: InputConfigBuilder) -> Self {
        let (input, seen) = (Arc::new(connect(config).await), Arc::<Mutex<Seen>>::default());
        let task = tokio::spawn(Self::read(input.clone(), seen.clone()));
        Self { input, seen, task }
    }

    async fn read(input: Arc<KafkaInput>, seen: Arc<Mutex<Seen>>) {
        loop {
            let event = input.next_event().await;
            let seen = &mut *seen.lock().unwrap();
            match event {
                Ok(Some(Event::Batch(batch, ack))) => {
                    seen.rows.extend(rows_of(&batch).iter().map(|row| (row.partition, row.offset)));
                    ack.ack();
                }
                Ok(Some(Event::Revoking(all))) => {
                    seen.revoked.extend(all.iter().map(TopicPartition::partition))
                }
                Ok(Some(Event::Lost(all))) => {
                    seen.lost.extend(all.iter().map(TopicPartition::partition))
                }
                Err(Error::Closed) => return,
                other => _ = other.unwrap(),
            }
        }
    }

    async fn stop(self) -> Seen {
        soon(self.input.close()).await.unwrap();
        self.task.await.unwrap();
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

enum Member {
    Ours(Reader),
    Theirs(PeerMember),
}

/// One of each client in one group, and what they have read.
struct MixedGroup<'a> {
    topic: &'a Topic,
    protocol: Protocol,
    proxy: Proxy,
    /// In the order of their joining.
    members: Vec<(Client, Member)>,
    ours: Vec<(i32, i64)>,
    theirs: Vec<(i32, i64)>,
    leaders: Vec<Client>,
}

impl MixedGroup<'_> {
    async fn join(&mut self, client: Client) {
        let member = match client {
            Client::Kafletch => Member::Ours(
                Reader::start(self.protocol.ours(self.topic).brokers([&self.proxy.address])).await,
            ),
            _ => Member::Theirs(self.protocol.theirs(client, self.topic)),
        };
        self.members.push((client, member));
        self.settle();
    }

    async fn leave(&mut self, index: usize) -> Client {
        let (client, member) = self.members.remove(index);
        match member {
            Member::Theirs(member) => self.theirs.extend(member.leave()),
            Member::Ours(reader) => {
                let seen = reader.stop().await;
                assert_eq!(seen.lost, [0; 0]);
                self.ours.extend(seen.rows);
            }
        }
        self.settle();
        client
    }

    fn settle(&mut self) {
        eventually("each has its share", || {
            let shares = self.members.iter_mut().map(|(_, member)| match member {
                Member::Ours(reader) => owned(&reader.input),
                Member::Theirs(member) => member.assignment(),
            });
            let shares: Vec<_> = shares.collect();
            shares.is_empty()
                || (shares.iter().all(|share| share.len() == 6 / shares.len())
                    && sorted(shares.concat()) == [0, 1, 2, 3, 4, 5])
        });
        let last_join = self
            .proxy
            .frames(ApiKey::JoinGroup, false)
            .pop()
            .map(|it| it.decode::<JoinGroupResponse>());
        if let Some(joined) = last_join.filter(|_| self.members.len() == 3) {
            let names = [
                ("kafletch", Client::Kafletch),
                ("Java", Client::Java),
                ("librdkafka", Client::Librdkafka),
            ];
            self.leaders.extend(
                names.iter().filter(|(name, _)| joined.leader.starts_with(name)).map(|it| it.1),
            );
        }
    }
}

/// Members leave and come back 20 times under load, and each gets to lead.
async fn share_with_both_peers(protocol: Protocol) {
    let topic = Topic::new(6);
    let (members, ours, theirs, leaders) = Default::default();
    let mut group = MixedGroup {
        topic: &topic,
        protocol,
        proxy: Proxy::to(&topic.brokers),
        members,
        ours,
        theirs,
        leaders,
    };
    let load = Load::start(&topic, 300);
    for client in [Client::Kafletch, Client::Java, Client::Librdkafka] {
        group.join(client).await;
    }
    for _ in 0..20 {
        // The broker picks the next leader at will, so one that has not led yet is left alone.
        let is_due = |index: usize| {
            protocol != Protocol::Consumer && !group.leaders.contains(&group.members[index].0)
        };
        let leaving = match (0..3).find(|index| is_due(*index)) {
            Some(heir) => Vec::from_iter((0..3).rev().filter(|index| *index != heir)),
            None => vec![0],
        };
        let mut gone = Vec::new();
        for index in leaving {
            gone.push(group.leave(index).await);
        }
        for client in gone {
            group.join(client).await;
        }
    }
    let written = load.stop();
    eventually("all is read", || {
        let ours = group.members.iter().find_map(|(_, it)| {
            if let Member::Ours(it) = it { Some(it.input.partitions()) } else { None }
        });
        let ours = ours
            .unwrap()
            .into_iter()
            .filter_map(|it| Some((it.partition.partition(), it.frontier?)));
        BTreeMap::from_iter(topic.commits().into_iter().chain(ours)) == topic.ends()
    });
    while !group.members.is_empty() {
        group.leave(0).await;
    }

    let all = BTreeSet::from_iter(group.ours.iter().chain(&group.theirs));
    assert!(written.iter().all(|(place, _)| all.contains(place)), "a record was lost");
    // A peer whose commit fails repeats rows itself, and then those start one of our runs. If we
    // failed to commit, they would end one.
    let (ours, theirs) = (sorted(group.ours.iter().copied()), BTreeSet::from_iter(&group.theirs));
    assert!(ours.windows(2).all(|pair| pair[0] != pair[1]), "we read a record twice");
    for run in ours.chunk_by(|a, b| (a.0, a.1 + 1) == *b) {
        assert!(
            !theirs.contains(&run[run.len() - 1]) || theirs.contains(&run[0]),
            "a hand-over repeated {:?}",
            run.last()
        );
    }
    assert!(!group.ours.is_empty());
    let everyone = [Client::Kafletch, Client::Java, Client::Librdkafka];
    assert!(
        protocol == Protocol::Consumer || everyone.iter().all(|it| group.leaders.contains(it)),
        "{:?}",
        group.leaders
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn three_clients_share_a_group_under_range() {
    share_with_both_peers(Protocol::Range).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_clients_share_a_group_under_cooperative_sticky() {
    share_with_both_peers(Protocol::Cooperative).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_clients_share_a_group_under_the_consumer_protocol_or_its_lack_is_named() {
    if broker_is_from(4, 0) {
        return share_with_both_peers(Protocol::Consumer).await;
    }
    let error = next_error(&connect(Protocol::Consumer.ours(&Topic::new(1))).await).await;
    assert!(error.to_string().contains("`group_protocol: consumer`, from Kafka 4.0"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_that_stay_keep_flowing_while_the_others_are_handed_over() {
    for protocol in Protocol::all().into_iter().filter(|it| *it != Protocol::Range) {
        let topic = Topic::filled(4, 4);
        let input = connect(protocol.ours(&topic).batch_max_rows(1)).await;
        let mut open = join_all([(); 4].map(|()| next(&input))).await;
        let mut other = protocol.theirs(Client::Java, &topic);
        let Event::Revoking(revoked) = next_event(&input).await else {
            panic!("nothing was revoked")
        };
        assert_eq!(revoked.len(), 2);

        // The open acks hold the hand-over up, and meanwhile the rest is read and committed.
        open.extract_if(.., |(rows, _)| !revoked.contains(&topic.partition(rows[0].partition)))
            .for_each(|(_, ack)| ack.ack());
        topic.fill(4..44);
        assert!(
            take(&input, 20)
                .await
                .iter()
                .all(|row| !revoked.contains(&topic.partition(row.partition)))
        );
        input.commit().await.unwrap();
        assert_eq!((topic.commits().values().sum::<i64>(), other.assignment().len()), (22, 0));
        open.iter().for_each(|(_, ack)| ack.ack());
        eventually("the other has read on", || {
            other.assignment().len() == 2 && other.records.len() >= 20
        });
        assert!(other.leave().iter().all(|(_, offset)| *offset > 0), "{protocol:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_meet_a_cooperative_rebalance_cost_no_partition() {
    let topic = Topic::new(6);
    let proxy = Proxy::to(&topic.brokers);
    let config = || Protocol::Cooperative.ours(&topic).auto_commit_interval_ms(10);
    let load = Load::start(&topic, 1000);
    // Commits are held up on their way, so that some arrive in the next generation. They are
    // kept to a version that the proxy can read.
    proxy.rule(|frame| {
        frame.limit_version(ApiKey::OffsetCommit, 8);
        if frame.is(ApiKey::OffsetCommit, true) { Action::Delay(millis(30)) } else { Action::Pass }
    });
    let steady =
        [Reader::start(config().brokers([&proxy.address])).await, Reader::start(config()).await];
    let mut seen = Vec::new();
    for _ in 0..50 {
        let third = Reader::start(config()).await;
        eventually("it has a share", || !owned(&third.input).is_empty());
        seen.push(third.stop().await);
    }
    let written = load.stop();
    eventually("all is committed", || topic.commits() == topic.ends());
    seen.extend(join_all(steady.map(Reader::stop)).await);

    assert!(seen.iter().all(|it| it.lost.is_empty()));
    assert_eq!(sorted(seen.into_iter().flat_map(|it| it.rows)), sorted(written.into_keys()));
    let code =
        |frame: &Frame| frame.decode::<OffsetCommitResponse>().topics[0].partitions[0].error_code;
    assert!(
        proxy.frames(ApiKey::OffsetCommit, false).iter().any(|it| [22, 27].contains(&code(it))),
        "no commit met a rebalance"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn members_that_start_together_under_latest_do_not_skip_the_backlog() {
    let protocol = *Protocol::all().last().unwrap();
    let topic = Topic::filled(6, 6);
    read_all(protocol.ours(&topic)).await;
    topic.fill(6..606);
    let proxy = Proxy::to(&topic.brokers);
    proxy.rule(|frame| {
        if frame.is(ApiKey::OffsetFetch, true) { Action::Delay(millis(700)) } else { Action::Pass }
    });
    let config = || {
        protocol
            .ours(&topic)
            .brokers([&proxy.address])
            .auto_offset_reset(OffsetReset::Latest)
            .auto_commit_interval_ms(50)
    };
    let readers = join_all((0..6).map(async |n| {
        tokio::time::sleep(millis(n * 200)).await;
        Reader::start(config()).await
    }));
    let readers = readers.await;
    eventually("all is committed", || topic.commits() == topic.ends());
    assert_eq!(
        join_all(readers.into_iter().map(Reader::stop))
            .await
            .iter()
            .map(|it| it.rows.len())
            .sum::<usize>(),
        600
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_static_member_restarts_without_a_rebalance() {
    for protocol in Protocol::all() {
        let topic = Topic::filled(2, 10);
        let config =
            |id: &str| protocol.ours(&topic).group_instance_id(id).session_timeout_ms(30_000);
        let (steady, first) =
            (Reader::start(config("steady")).await, Reader::start(config("restarts")).await);
        eventually("the two share", || {
            owned(&steady.input).len() == 1 && owned(&first.input).len() == 1
        });
        let (share, revoked) = (owned(&first.input), steady.seen.lock().unwrap().revoked.len());
        first.stop().await;
        let second = Reader::start(config("restarts")).await;
        eventually("it has its share back", || owned(&second.input) == share);
        tokio::time::sleep(millis(3500)).await;
        assert_eq!(steady.seen.lock().unwrap().revoked.len(), revoked, "{protocol:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_static_member_that_comes_back_to_other_partitions_or_topics_reads_them() {
    let (mut topic, other) = (Topic::filled(1, 2), Topic::filled(1, 3));
    let config = topic.member().group_instance_id("only").session_timeout_ms(600_000);
    assert_eq!(read_all(config.clone()).await.len(), 2);
    topic.partitions = 2;
    topic.admin("add_partitions", json!({"total": 2}));
    topic.fill(2..6);
    assert_eq!(numbers(&read_all(config.clone()).await), range(2..6));
    assert_eq!(read_all(config.topics([&other.name])).await.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_whose_own_session_ran_out_before_the_brokers_joins_again() {
    for protocol in Protocol::all() {
        let topic = Topic::new(2);
        let proxy = Proxy::to(&topic.brokers);
        let session = if protocol == Protocol::Consumer { 3000 } else { 6000 };
        let input =
            connect(protocol.ours(&topic).brokers([&proxy.address]).session_timeout_ms(session))
                .await;
        // After a rebalance, so that the broker holds an earlier epoch than the first.
        let other = Reader::start(protocol.ours(&topic)).await;
        eventually("the two share", || owned(&input).len() == 1 && owned(&other.input).len() == 1);
        other.stop().await;
        eventually("it has both", || owned(&input).len() == 2);
        // The broker goes on hearing from it, and it hears nothing back.
        let is_heartbeat =
            |frame: &Frame| matches!(frame.api, ApiKey::Heartbeat | ApiKey::ConsumerGroupHeartbeat);
        proxy.rule(move |frame| {
            if is_heartbeat(frame) && !frame.is_request { Action::Cut(0) } else { Action::Pass }
        });
        eventually("it gives its partitions up", || input.stats().partitions_lost >= 2);
        proxy.pass_all();
        topic.fill(0..2);
        assert_eq!(numbers(&take(&input, 2).await), [0, 1], "{protocol:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_older_of_two_processes_with_one_instance_id_stops() {
    let topic = Topic::new(1);
    let older = connect(topic.member().group_instance_id("twin")).await;
    eventually("it has joined", || !owned(&older).is_empty());
    let _newer = connect(topic.member().group_instance_id("twin")).await;
    assert!(
        next_error(&older)
            .await
            .to_string()
            .contains("another process uses the same `group_instance_id`")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_static_member_frozen_past_its_session_commits_nothing_and_joins_again() {
    for protocol in Protocol::all() {
        let (topic, dir) = (Topic::filled(1, 10), TempDir::new().unwrap());
        let (proxy, path) = (Proxy::to(&topic.brokers), dir.path().join("out.txt"));
        let setting =
            ["assignors=range", "assignors=cooperative-sticky", "group_protocol=consumer"]
                [protocol as usize];
        let arguments = format!(
            "--set group_instance_id=a --set auto_commit_interval_ms=3600000 --set {setting}"
        );
        proxy.rule(|frame| {
            frame.limit_version(ApiKey::OffsetCommit, 9);
            Action::Pass
        });
        let through_proxy = Topic { brokers: proxy.address.clone(), ..topic.clone() };
        let mut frozen = through_proxy.consume_in_group(&arguments).arg("-o").arg(&path).start();
        eventually("it has read", || numbers_in_file(&path).len() == 10);
        frozen.signal("STOP");
        topic.fill(10..20);
        assert_eq!(numbers(&read_all(protocol.ours(&topic)).await), range(0..20));

        frozen.signal("CONT");
        topic.fill(20..21);
        eventually("it reads again", || numbers_in_file(&path).contains(&20));
        // Under the consumer protocol, the commit that it found on joining again is renewed.
        for commit in proxy.frames(ApiKey::OffsetCommit, true) {
            let offset =
                commit.decode::<OffsetCommitRequest>().topics[0].partitions[0].committed_offset;
            assert!(
                matches!(protocol, Protocol::Consumer) && offset >= 20,
                "{protocol:?} {offset}"
            );
        }
        assert!(topic.commit() >= Some(20), "{protocol:?}");
        frozen.signal("TERM");
        assert_eq!((frozen.exit_code(), topic.commit()), (Some(0), Some(21)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_reads_topics_that_appear_later_from_their_start() {
    for protocol in Protocol::all() {
        let (early, stranger) = (Topic::filled(1, 5), Topic::filled(1, 5));
        let late = Topic {
            name: format!("{}.late", early.name),
            group: String::new(),
            brokers: brokers(),
            partitions: 2,
        };
        let config = protocol
            .ours(&early)
            .topic_pattern(format!("{}(\\.late)?|{}x", early.name, stranger.name));
        let input =
            connect(config.auto_offset_reset(OffsetReset::Latest).metadata_max_age_ms(1000)).await;
        eventually("the end is committed", || early.commit() == Some(5));
        late.admin("create_topic", json!({"partitions": 2}));
        late.fill(100..110);
        assert_eq!(numbers(&take(&input, 10).await), range(100..110), "{protocol:?}");
    }
}
