//! Tasks that fail, restart, block and stop.

use super::*;

#[tokio::test]
async fn a_task_restarts_from_its_frontier_and_success_resets_its_retries() {
    let (broker, seen) = (broker_with(1, 6), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let fails_at_first = move |batch: RecordBatch, ack: Ack| {
        let offset = offsets(&batch)[0];
        let is_new = !log.lock().unwrap().contains(&offset);
        log.lock().unwrap().push(offset);
        match (is_new, offset % 2) {
            (true, 0) => panic!("a bug"),
            (true, _) => return Err(Error::transient("an outage")),
            (false, _) => ack.ack(),
        }
        Ok(())
    };
    let pipeline = Pipeline::new()
        .with_stream(scripted(stream(&broker, "g"), fails_at_first).with_max_retries(1));
    let monitor = pipeline.monitor();
    pipeline.until_end().run().await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
    assert_eq!((broker.committed("g", &partition(0)), monitor.tasks()[0].failures), (Some(6), 6));
}

#[tokio::test]
async fn a_task_stays_failed_with_its_cause_and_the_other_streams_go_on() {
    let broker = broker_with(1, 3);
    let pipeline = Pipeline::new()
        .with_stream(scripted(stream(&broker, "bad"), |_, _| Err(Error::permanent("bad data"))))
        .with_stream(
            scripted(stream(&broker, "down"), |_, _| Err(Error::transient("down")))
                .with_max_retries(2),
        )
        .with_stream(scripted(stream(&broker, "good"), |_, ack| {
            ack.ack();
            Ok(())
        }));
    let monitor = pipeline.monitor();
    let stop = async {
        eventually(|| monitor.tasks().iter().map(|it| it.failures).eq([1, 3, 0])).await;
        fill(&broker, 0, 2);
        eventually(|| monitor.tasks()[2].rows == 5).await;
    };
    let error = pipeline.run_until(stop).await.unwrap_err();
    assert_eq!(error.to_string(), "task 0 of stream \"bad\" has failed: bad data");
    let states = [
        TaskState::Failed(Error::permanent("bad data")),
        TaskState::Failed(Error::transient("down")),
        TaskState::Finished,
    ];
    assert!(monitor.tasks().into_iter().map(|it| it.state).eq(states));
    assert_eq!(
        ["bad", "down", "good"].map(|group| broker.committed(group, &partition(0))),
        [Some(0), Some(0), Some(5)]
    );
}

#[tokio::test]
async fn tasks_and_restarts_share_one_start_from_latest() {
    let (broker, attempts) = (broker_with(1, 5), Arc::new(AtomicUsize::new(0)));
    let latest =
        Stream::from_kafka("s", input(&broker, "g").start_from_latest(true).build().unwrap());
    let counted = attempts.clone();
    let fails_thrice = move |batch: RecordBatch, ack: Ack| {
        assert_eq!(offsets(&batch), [5]);
        if counted.fetch_add(1, Ordering::Relaxed) < 3 {
            return Err(Error::transient("down"));
        }
        ack.ack();
        Ok(())
    };
    let stop = async {
        eventually(|| broker.committed("g", &partition(0)) == Some(5)).await;
        fill(&broker, 0, 1);
        eventually(|| attempts.load(Ordering::Relaxed) == 4).await;
    };
    Pipeline::new().with_stream(scripted(latest, fails_thrice)).run_until(stop).await.unwrap();
    assert_eq!(broker.committed("g", &partition(0)), Some(6));
}

#[tokio::test]
async fn tasks_divide_the_partitions_that_are_named() {
    let (broker, seen) = (broker_with(5, 1), Arc::new(Mutex::new(Vec::new())));
    for (group, tasks, expected) in
        [("two", 2, [(0, 0), (0, 4), (1, 2)]), ("nine", 9, [(0, 0), (1, 2), (2, 4)])]
    {
        let log = seen.clone();
        let named =
            Stream::from_kafka("s", input(&broker, group).partitions([4, 0, 2]).build().unwrap());
        let stream = named.with_tasks(tasks).with_sink(move |TaskContext { task, .. }| {
            let log = log.clone();
            std::future::ready(Ok(Scripted(move |_, ack: Ack| {
                log.lock().unwrap().push((task, ack.segments()[0].partition().partition()));
                ack.ack();
                Ok(())
            })))
        });
        Pipeline::new().with_stream(stream).until_end().run().await.unwrap();
        let mut seen = std::mem::take(&mut *seen.lock().unwrap());
        seen.sort();
        assert_eq!(seen, expected);
    }
}

#[tokio::test]
async fn a_task_does_not_keep_a_batch_that_its_sink_has_dropped() {
    let broker = broker_with(1, 3);
    let stream = scripted(stream(&broker, "g"), |batch: RecordBatch, ack: Ack| {
        let values = Arc::downgrade(&batch["__value__"]);
        drop(batch);
        if values.strong_count() > 0 {
            return Err(Error::permanent("the batch is still alive"));
        }
        ack.ack();
        Ok(())
    });
    Pipeline::new().with_stream(stream.with_max_retries(0)).until_end().run().await.unwrap();
    assert_eq!(broker.committed("g", &partition(0)), Some(3));
}

struct Slow(Duration);

impl Sink for Slow {
    async fn write(&mut self, _: RecordBatch, ack: Ack) -> Result<()> {
        sleep(std::mem::take(&mut self.0)).await;
        ack.ack();
        Ok(())
    }
}

#[tokio::test]
async fn a_blocked_sink_keeps_its_input_in_the_group() {
    let broker = broker_with(1, 3);
    let impatient =
        Stream::from_kafka("s", input(&broker, "g").max_poll_interval_ms(3500).build().unwrap());
    let pipeline = Pipeline::new()
        .with_stream(impatient.with_sink(|_| async { Ok(Slow(Duration::from_secs(6))) }));
    let monitor = pipeline.monitor();
    pipeline.run_until(eventually(|| monitor.tasks()[0].rows >= 3)).await.unwrap();
    let task = &monitor.tasks()[0];
    assert_eq!(
        (task.rows, task.value(Metric::REBALANCES), broker.requests(Api::LeaveGroup)),
        (3, 1, 1)
    );
}

#[tokio::test]
async fn a_stop_gives_up_on_a_blocked_sink_and_leaves_the_group() {
    let broker = broker_with(1, 3);
    let blocked = stream(&broker, "g").with_sink(|_| async { Ok(Slow(Duration::MAX)) });
    let pipeline = Pipeline::new().with_stream(blocked.with_stop_timeout(MOMENT));
    let monitor = pipeline.monitor();
    let error = pipeline.run_until(eventually(|| monitor.tasks()[0].rows == 1)).await.unwrap_err();
    assert!(error.to_string().contains("`stop_timeout_ms`"));
    assert_eq!(
        (broker.committed("g", &partition(0)), broker.requests(Api::LeaveGroup)),
        (Some(0), 1)
    );
}

#[tokio::test]
async fn a_start_is_taken_once_and_success_makes_up_for_a_failed_opening() {
    let (broker, seen) = (broker_with(1, 4), Arc::new(Mutex::new(Vec::new())));
    let (log, openings) = (seen.clone(), AtomicUsize::new(0));
    let from_one = input(&broker, "g").start(Start::Offset(1)).build().unwrap();
    let stream = Stream::from_kafka("s", from_one).with_sink(move |_| {
        let (log, opening) = (log.clone(), openings.fetch_add(1, Ordering::Relaxed));
        let sink = Scripted(move |batch: RecordBatch, ack: Ack| {
            if (opening, offsets(&batch)) == (1, &[3]) {
                return Err(Error::transient("down again"));
            }
            log.lock().unwrap().extend_from_slice(offsets(&batch));
            ack.ack();
            Ok(())
        });
        std::future::ready(if opening == 0 { Err(Error::transient("down")) } else { Ok(sink) })
    });
    let stream = stream.with_max_retries(1).with_retry_backoff(MOMENT, MOMENT);
    Pipeline::new().with_stream(stream).until_end().run().await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [1, 2, 3]);
}

#[tokio::test]
async fn an_outage_of_a_kafka_output_fails_its_task() {
    let (broker, target) = (broker_with(1, 0), broker_with(1, 0));
    let output = OutputConfig::builder().brokers([target.address()]).topic("t");
    let copy = stream(&broker, "g").with_kafka(output.delivery_timeout_ms(300).build().unwrap());
    assert_eq!(copy.kafka_input().unwrap().layout(), Layout::Records);
    let pipeline = Pipeline::new().with_stream(copy.with_max_retries(0));
    let monitor = pipeline.monitor();
    let outage = async {
        eventually(|| monitor.tasks()[0].state == TaskState::Running).await;
        drop(target);
        fill(&broker, 0, 1);
        sleep(Duration::from_secs(60)).await;
    };
    assert!(pipeline.run_until(outage).await.is_err() && monitor.tasks()[0].rows == 2);
    assert_eq!(broker.committed("g", &partition(0)), Some(0));
}

#[tokio::test]
async fn a_file_that_is_removed_is_made_anew_and_loses_no_later_row() {
    let (broker, dir) = (broker_with(1, 1), TempDir::new().unwrap());
    let (address, path) = (broker.address(), dir.path().join("rows"));
    let input =
        format!("brokers: '{address}', topics: t, consumer_group: g, auto_commit_interval_ms: 10");
    let yaml = format!("input: {{{input}}}\noutput: {{type: file, path: {path:?}}}");
    let stop = async {
        eventually(|| broker.committed("g", &partition(0)) == Some(1)).await;
        fs::remove_file(&path).unwrap();
        fill(&broker, 0, 2);
        eventually(|| broker.committed("g", &partition(0)) == Some(3)).await;
    };
    Pipeline::from_yaml(&yaml).unwrap().run_until(stop).await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "value\nvalue\n");
}

struct Lines {
    next: usize,
    acked: Arc<Mutex<Vec<(usize, bool)>>>,
}

impl Source for Lines {
    async fn next_event(&mut self) -> Result<Option<Event>> {
        let (number, acked) = (self.next, self.acked.clone());
        self.next += 1;
        let values = Arc::new(StringArray::from(vec![number.to_string()]));
        let batch = RecordBatch::try_from_iter([("value", values as _)]).unwrap();
        Ok((number < 3).then(|| {
            Event::Batch(
                batch,
                Ack::from_fn(move |is_acked| acked.lock().unwrap().push((number, is_acked))),
            )
        }))
    }
}

#[tokio::test]
async fn a_source_of_ones_own_hears_when_every_output_has_a_batch() {
    let (broker, acked) = (broker_with(1, 0), Arc::new(Mutex::new(Vec::new())));
    let log = acked.clone();
    let lines = Stream::from_source("s", move |_| {
        std::future::ready(Ok(Lines { next: 0, acked: log.clone() }))
    });
    let output = OutputConfig::builder().brokers([broker.address()]).topic("t").build().unwrap();
    let refuses_one = |batch: RecordBatch, ack: Ack| {
        let (first, second) = ack.split_at(0);
        first.ack();
        if batch["value"].as_string::<i32>().value(0) == "1" {
            second.undo()
        } else {
            second.ack()
        }
        Ok(())
    };
    Pipeline::new()
        .with_stream(scripted(lines.with_kafka(output), refuses_one))
        .run()
        .await
        .unwrap();
    acked.lock().unwrap().sort();
    assert_eq!(*acked.lock().unwrap(), [(0, true), (1, false), (2, true)]);
    assert_eq!(broker.records(&partition(0)).len(), 3);
}

#[tokio::test]
async fn undoing_the_empty_rest_of_a_batch_does_not_fail_it() {
    let acked = Arc::new(Mutex::new(Vec::new()));
    let log = acked.clone();
    let lines = Stream::from_source("s", move |_| {
        std::future::ready(Ok(Lines { next: 0, acked: log.clone() }))
    });
    let writes_all = |batch: RecordBatch, ack: Ack| {
        let (written, rest) = ack.split_at(batch.num_rows());
        written.ack();
        rest.undo();
        Ok(())
    };
    Pipeline::new().with_stream(scripted(lines, writes_all)).run().await.unwrap();
    assert_eq!(*acked.lock().unwrap(), [(0, true), (1, true), (2, true)]);
}
