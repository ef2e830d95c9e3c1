//! Our transactions under both protocols, alone and with an input's offsets in them.

use kafka_protocol::messages::{ApiVersionsResponse, EndTxnResponse, TxnOffsetCommitResponse};

use crate::support::*;

/// A way to the broker on which kafletch speaks one transaction protocol.
struct Route {
    proxy: Proxy,
    is_kip_890: bool,
}

impl Route {
    fn all() -> impl Iterator<Item = Self> {
        [false, true].into_iter().filter(|is_kip_890| !is_kip_890 || broker_is_from(4, 0)).map(
            |is_kip_890| {
                let route = Self { proxy: Proxy::to(&brokers()), is_kip_890 };
                route.rule(|_| Action::Pass);
                route
            },
        )
    }

    fn rule(&self, mut rule: impl FnMut(&mut Frame) -> Action + Send + 'static) {
        let is_kip_890 = self.is_kip_890;
        self.proxy.rule(move |frame| {
            if !is_kip_890 && frame.is(ApiKey::ApiVersions, false) && frame.bytes[4..6] == [0, 0] {
                frame.edit(|it: &mut ApiVersionsResponse| it.finalized_features.clear());
            }
            rule(frame)
        });
    }

    fn output(&self, topic: &Topic) -> OutputConfigBuilder {
        topic.transactional_output().brokers([&self.proxy.address])
    }

    async fn pair(
        &self,
        input: InputConfigBuilder,
        target: &Topic,
        interval_ms: u32,
    ) -> (KafkaInput, KafkaOutput) {
        let input =
            input.brokers([&self.proxy.address]).transactional_offsets(true).build().unwrap();
        let output = self.output(target).offset_commit_group(input.consumer_group().unwrap());
        KafkaOutput::connect_paired(input, output.commit_interval_ms(interval_ms).build().unwrap())
            .await
            .unwrap()
    }

    fn count(&self, api: ApiKey) -> usize {
        self.proxy.frames(api, true).len()
    }
}

/// Only a commit by hand or a revocation comes sooner.
const NEVER: u32 = 30_000;

async fn forward(input: &KafkaInput, output: &KafkaOutput, mut count: usize) {
    while count > 0 {
        let (batch, ack) = soon(input.read()).await.unwrap().unwrap();
        count -= batch.num_rows();
        output.forward(&batch, ack).await.unwrap();
    }
}

fn assert_committed(topic: &Topic, offset: i64) {
    eventually(&format!("offset {offset} is committed"), || topic.commit() == Some(offset));
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_see_committed_transactions_and_no_others() {
    for route in Route::all() {
        let topic = Topic::new(2);
        let output = open(route.output(&topic)).await;
        output.commit().await.unwrap();
        for number in 0..6 {
            for partition in 0..2 {
                output
                    .send(Record::new(&number.to_string()).with_partition(partition))
                    .await
                    .unwrap();
            }
            output.flush().await.unwrap();
            if number % 3 == 1 { output.abort().await } else { output.commit().await }.unwrap();
        }
        write(&output, "6").await.unwrap();
        assert!(matches!(output.close().await, Err(Error::TransactionAborted { .. })));

        assert_eq!(texts(&topic.settled_oracle()), ["0", "2", "3", "5"].repeat(2));
        assert_eq!((output.stats().commits, output.stats().aborts), (4, 3));
        assert_eq!(route.count(ApiKey::AddPartitionsToTxn) == 0, route.is_kip_890);
        assert!(
            route
                .proxy
                .frames(ApiKey::EndTxn, true)
                .iter()
                .all(|it| (it.version == 5) == route.is_kip_890)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_record_aborts_its_transaction_and_the_next_one_goes_on() {
    for route in Route::all() {
        let topic = Topic::with(1, json!({"max.message.bytes": 500}));
        let output = open(route.output(&topic)).await;
        write(&output, "doomed").await.unwrap();
        write(&output, &"x".repeat(600)).await.unwrap_err();
        assert!(matches!(write(&output, "refused").await, Err(Error::TransactionAborted { .. })));
        let error = output.commit().await.unwrap_err();
        assert!(
            matches!(&error, Error::TransactionAborted { cause, .. } if matches!(**cause, Error::RecordTooLarge { .. }))
        );
        assert!(!error.is_retriable());
        write(&output, "kept").await.unwrap();
        output.commit().await.unwrap();
        assert_eq!(texts(&topic.settled_oracle()), ["kept"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_successor_fences_the_old_writer_for_good_and_is_not_disturbed_by_it() {
    for route in Route::all() {
        let topic = Topic::new(1);
        let old = open(route.output(&topic)).await;
        write(&old, "old").await.unwrap();
        let new = open(route.output(&topic)).await;
        write(&new, "new").await.unwrap();
        write(&old, "zombie").await.unwrap_err();
        let error = old.commit().await.unwrap_err();
        assert!(matches!(error, Error::Fenced { timed_out: false, .. }), "{error}");
        assert_eq!(
            (write(&old, "again").await, old.abort().await),
            (Err(error.clone()), Err(error))
        );
        new.commit().await.unwrap();
        assert_eq!(texts(&topic.settled_oracle()), ["new"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_that_timed_out_is_abortable_only_under_kip_890() {
    for route in Route::all() {
        let topic = Topic::new(1);
        let output = open(route.output(&topic).transaction_timeout_ms(3000)).await;
        write(&output, "too slow").await.unwrap();
        assert_eq!(topic.settled_oracle(), []);
        match output.commit().await.unwrap_err() {
            error @ Error::TransactionAborted { .. } => {
                assert!(error.is_retriable());
                write(&output, "in time").await.unwrap();
                output.commit().await.unwrap();
                assert_eq!(texts(&topic.settled_oracle()), ["in time"]);
            }
            error => assert!(
                matches!(error, Error::Fenced { timed_out: true, .. }) && !route.is_kip_890,
                "{error}"
            ),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_late_commit_cannot_end_the_next_transaction() {
    for route in Route::all() {
        let topic = Topic::new(1);
        let output = open(route.output(&topic).request_timeout_ms(2000)).await;
        let mut is_first = true;
        route.rule(move |frame| {
            match frame.is(ApiKey::EndTxn, true) && std::mem::take(&mut is_first) {
                true => Action::Strand(millis(7000)),
                false => Action::Pass,
            }
        });
        write(&output, "committed").await.unwrap();
        output.commit().await.unwrap();
        write(&output, "aborted").await.unwrap();
        let answers = || route.proxy.frames(ApiKey::EndTxn, false);
        let earlier = answers().len();
        eventually("the first commit arrives", || answers().len() == earlier + 1);
        assert_ne!(answers()[earlier].decode::<EndTxnResponse>().error_code, 0);
        output.abort().await.unwrap();
        assert_eq!(texts(&topic.settled_oracle()), ["committed"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_is_exact_although_every_kind_of_answer_is_lost_and_the_input_never_commits() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(3, 3000), Topic::new(3));
        let input =
            source.member().auto_commit_interval_ms(20).batch_max_rows(200).until(Until::End);
        let (input, output) = route.pair(input, &target, 0).await;
        let mut seen = std::collections::HashMap::new();
        route.rule(move |frame| {
            use ApiKey::*;
            let is_ours = matches!(
                frame.api,
                Produce
                    | AddPartitionsToTxn
                    | AddOffsetsToTxn
                    | TxnOffsetCommit
                    | EndTxn
                    | InitProducerId
            );
            let count = seen.entry((frame.api as i16, frame.is_request)).or_insert(0);
            *count += 1;
            if is_ours && !frame.is_request && *count % 4 == 1 {
                Action::Cut(6)
            } else {
                Action::Pass
            }
        });
        while let Some((batch, ack)) = soon(input.read()).await.unwrap() {
            output.forward(&batch, ack).await.unwrap();
        }
        assert!(matches!(input.commit().await, Err(Error::Config(_))));
        assert!(matches!(output.send(Record::new("loose")).await, Err(Error::Config(_))));
        input.close().await.unwrap();
        output.close().await.unwrap();

        let places =
            |rows: Vec<Row>| Vec::from_iter(rows.iter().map(|row| (row.partition, row.number())));
        assert_eq!(places(target.settled_oracle()), places(source.oracle()));
        eventually("all is committed", || source.commits() == source.ends());
        assert_eq!(route.count(ApiKey::OffsetCommit), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_waits_for_earlier_rows_and_commits_no_later_ones() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 30), Topic::new(1));
        let (input, output) = route.pair(source.member().batch_max_rows(10), &target, 0).await;
        let (_, elsewhere) = next(&input).await;
        forward(&input, &output, 10).await;
        let (_, unsettled) = next(&input).await;
        output.flush().await.unwrap();
        tokio::time::sleep(millis(500)).await;
        assert_eq!((source.commit(), route.count(ApiKey::EndTxn)), (None, 0));

        elsewhere.ack();
        assert_committed(&source, 20);
        assert_eq!(numbers(&target.settled_oracle()), range(10..20));
        // An undo takes a commit back, and an ack alone moves it on.
        elsewhere.undo();
        assert_committed(&source, 0);
        assert!(unsettled.segments()[0].is_void());
        take(&input, 30).await;
        input.close().await.unwrap();
        assert_committed(&source, 30);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_and_progress_without_rows_are_committed_in_transactions_of_their_own() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 5), Topic::new(1));
        let input = source.member().start_from_latest(true).auto_commit_interval_ms(100);
        let (input, _output) = route.pair(input, &target, NEVER).await;
        assert_committed(&source, 5);
        Producer::transactional(&JAVA, &source).transaction(&["aborted"], "abort");
        assert_quiet(&input).await;
        assert_committed(&source, 7);
        assert_eq!((route.count(ApiKey::OffsetCommit), route.count(ApiKey::Produce)), (0, 0));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_abort_has_the_rows_read_again_and_batches_in_hand_are_left_out() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 20), Topic::new(1));
        let (input, output) = route.pair(source.member().batch_max_rows(10), &target, NEVER).await;
        forward(&input, &output, 10).await;
        let (in_hand, ack) = input.read().await.unwrap().unwrap();
        output.flush().await.unwrap();
        output.abort().await.unwrap();
        output.forward(&in_hand, ack).await.unwrap();
        forward(&input, &output, 20).await;
        output.commit().await.unwrap();
        assert_eq!(numbers(&target.settled_oracle()), range(0..20));
        assert_committed(&source, 20);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocation_waits_for_the_open_transaction() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(2, 20), Topic::new(2));
        let (input, output) = route.pair(source.member(), &target, NEVER).await;
        forward(&input, &output, 20).await;
        let other = connect(source.member()).await;
        assert!(matches!(next_event(&other).await, Event::Assigned(_)));
        assert_quiet(&other).await;
        assert_eq!(numbers(&target.settled_oracle()), range(0..20));
        assert_eq!((output.stats().commits, output.stats().aborts), (1, 0));
    }
}

/// The member is in the group again, in the current generation, so the broker would take the commit.
#[tokio::test(flavor = "multi_thread")]
async fn a_transaction_aborts_if_its_rows_were_lost_although_the_partition_is_back() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 10), Topic::new(1));
        let (input, output) =
            route.pair(source.member().max_poll_interval_ms(1500), &target, NEVER).await;
        forward(&input, &output, 10).await;
        eventually("the partition is lost", || owned(&input).is_empty());
        forward(&input, &output, 10).await;
        assert!(output.commit().await.unwrap_err().to_string().contains("revoked, lost or undone"));
        forward(&input, &output, 10).await;
        output.commit().await.unwrap();
        assert_eq!(numbers(&target.settled_oracle()), range(0..10));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_owner_waits_for_offsets_that_are_about_to_be_committed() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 10), Topic::new(1));
        let (input, output) = route
            .pair(source.member().revoke_timeout_ms(0).request_timeout_ms(1000), &target, 0)
            .await;
        route.rule(|frame| {
            if frame.is(ApiKey::EndTxn, true) { Action::Delay(millis(5000)) } else { Action::Pass }
        });
        forward(&input, &output, 10).await;
        eventually("the offsets are in the transaction", || route.count(ApiKey::EndTxn) == 1);
        _ = input.close().await;
        source.fill(10..11);
        assert_eq!(offsets(&next(&connect(source.member()).await).await.0), [10]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fenced_pair_stops_reading_and_says_why() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 10), Topic::new(1));
        let (input, output) = route.pair(source.member(), &target, 0).await;
        let _successor = open(route.output(&target)).await;
        let error = loop {
            let copied = async {
                let (batch, ack) = soon(input.read()).await?.unwrap();
                output.forward(&batch, ack).await
            };
            if let Err(error) = copied.await {
                break error;
            }
        };
        assert!(matches!(error, Error::Fenced { .. }), "{error}");
        assert_eq!((target.settled_oracle(), source.commit()), (vec![], None));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_successor_also_fences_a_writer_that_is_busy() {
    for route in Route::all() {
        let topic = Topic::new(1);
        let old = open(route.output(&topic)).await;
        write(&old, "old").await.unwrap();
        let busy = tokio::spawn(async move {
            loop {
                for _ in 0..20 {
                    _ = write(&old, "old").await;
                }
                match old.commit().await {
                    Err(error) if !error.is_retriable() => return error,
                    _ => {}
                }
            }
        });
        let new = open(route.output(&topic)).await;
        assert!(matches!(soon(busy).await.unwrap(), Error::Fenced { timed_out: false, .. }));
        write(&new, "new").await.unwrap();
        new.commit().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_is_several_batches_ahead_recovers_from_an_abort() {
    for route in Route::all() {
        let (source, target) = (Topic::new(3), Topic::new(3));
        Producer::java(&source, json!({"batch.size": 200})).fill(0..300, json!({}));
        let input =
            source.member().batch_max_rows(7).fetch_max_partition_bytes(300).until(Until::End);
        let (input, output) = route.pair(input, &target, NEVER).await;
        let (mut in_hand, mut forwarded) = (std::collections::VecDeque::new(), 0);
        loop {
            while in_hand.len() < 5
                && let Some(next) = soon(input.read()).await.unwrap()
            {
                in_hand.push_back(next);
                // Lets the next batch span partitions.
                tokio::time::sleep(millis(3)).await;
            }
            let Some((batch, ack)) = in_hand.pop_front() else { break };
            if forwarded == 10 {
                ack.undo();
                output.abort().await.unwrap();
            } else {
                output.forward(&batch, ack).await.unwrap();
            }
            forwarded += 1;
            assert!(forwarded < 500, "the rows keep coming again");
        }
        output.commit().await.unwrap();
        assert_eq!(numbers(&target.settled_oracle()), range(0..300));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_that_cannot_be_committed_is_an_error_of_the_reader() {
    for route in Route::all() {
        let (source, target) = (Topic::filled(1, 5), Topic::new(1));
        route.rule(|frame| {
            if frame.is(ApiKey::TxnOffsetCommit, false) {
                let denied = ErrorCode::TOPIC_AUTHORIZATION_FAILED.number();
                frame.edit(|it: &mut TxnOffsetCommitResponse| {
                    it.topics[0].partitions[0].error_code = denied
                });
            }
            Action::Pass
        });
        let (input, _output) =
            route.pair(source.member().start_from_latest(true), &target, 0).await;
        assert!(next_error(&input).await.to_string().contains("denied"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn members_come_and_go_under_each_cooperative_protocol_and_the_copy_stays_exact() {
    let protocols = [("assignors", "cooperative-sticky"), ("group_protocol", "consumer")];
    for (key, value) in protocols.into_iter().take(if broker_is_from(4, 0) { 2 } else { 1 }) {
        let (source, target) = (Topic::new(4), Topic::new(4));
        let member = async || {
            let input = source
                .member()
                .set(key, value)
                .session_timeout_ms(6000)
                .transactional_offsets(true);
            let output = target
                .transactional_output()
                .transactional_id(unique("id"))
                .offset_commit_group(&source.group);
            let (input, output) =
                KafkaOutput::connect_paired(input.build().unwrap(), output.build().unwrap())
                    .await
                    .unwrap();
            let input = std::sync::Arc::new(input);
            let reader = input.clone();
            let copying = tokio::spawn(async move {
                while let Ok(Some((batch, ack))) = reader.read().await {
                    output.forward(&batch, ack).await.unwrap();
                }
                output
            });
            (input, copying)
        };
        let (load, _stays) = (Load::start(&source, 1000), member().await);
        for _ in 0..2 {
            let (input, copying) = member().await;
            eventually("the newcomer copies", || input.stats().rows > 0);
            input.close().await.unwrap();
            copying.await.unwrap().close().await.unwrap();
        }
        load.stop();
        eventually("all is committed", || source.commits() == source.ends());
        assert_eq!(numbers(&target.settled_oracle()), numbers(&source.oracle()));
    }
}
