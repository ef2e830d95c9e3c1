//! Outages, refusals, rebalances and kills.

use std::collections::BTreeSet;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_call_that_fails_during_a_rebalance_commits_nothing_and_the_new_owner_sends_it() {
    for protocol in
        ["classic", "consumer"].into_iter().take(if broker_is_from(4, 0) { 2 } else { 1 })
    {
        let (topic, dir) = (Topic::filled(2, 20), TempDir::new().unwrap());
        let (old, new) = (Service::start(|_| Answer::Late(8000, 500)), Service::start(|_| OK));
        let start = |service: &Service| {
            run_in(
                &dir,
                &service.trigger(&topic, json!({"group_protocol": protocol}), json!({})),
                "",
            )
            .start()
        };
        let _old = start(&old);
        eventually("every record is in flight", || old.entries().len() >= 20);
        let _new = start(&new);
        eventually("the new owner has committed", || topic.commits().values().any(|it| *it > 0));
        let moved = new.accepted()[0].0;
        assert_eq!(new.accepted(), Vec::from_iter((0..10).map(|offset| (moved, offset))));
        assert_eq!(topic.commits().get(&(1 - moved)).unwrap_or(&0), &0);
        old.rule(|_| OK);
        eventually("all is committed", || topic.commits() == topic.ends());
        assert_eq!(sorted([old.accepted(), new.accepted()].concat()), topic.places());
    }
}

#[test]
fn under_kills_timeouts_500s_and_resets_no_offset_is_committed_without_a_2xx() {
    let (topic, dir, mut random) =
        (Topic::new(6), TempDir::new().unwrap(), fastrand::Rng::with_seed(8));
    let service = Service::start(move |_| match random.u8(..20) {
        0 => Answer::Late(2000, 200),
        1 | 2 => Answer::Status(500),
        3 => Answer::Reset,
        _ => OK,
    });
    let start = |round: usize| {
        let output = json!({"timeout_ms": 300, "send_batch": round % 2 == 1, "max_poll_records": 20, "retry_backoff_ms": 10});
        // Two static members come back at once, and the third makes the group rebalance.
        let input =
            json!({"group_instance_id": (round % 3 < 2).then(|| format!("member-{}", round % 3))});
        run_in(&dir, &service.trigger(&topic, input, output), "")
            .stderr(std::process::Stdio::null())
            .start()
    };
    let (load, mut running) = (Load::start(&topic, 100), Vec::from_iter((0..3).map(start)));
    for round in 3..9 {
        let count = service.calls().len();
        eventually("there are more calls", || service.calls().len() > count + 60);
        running.remove(0);
        running.push(start(round));
        let (commits, accepted) = (topic.commits(), BTreeSet::from_iter(service.accepted()));
        assert!(
            commits
                .iter()
                .all(|(partition, end)| (0..*end).all(|it| accepted.contains(&(*partition, it))))
        );
    }
    load.stop();
    eventually("all is committed", || topic.commits() == topic.ends());
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(service.accepted())), topic.places());
}

#[test]
fn a_long_outage_causes_no_rebalance_and_no_growth_and_delivery_resumes() {
    let (topic, dir) = (Topic::new(12), TempDir::new().unwrap());
    let fill = |numbers| Producer::java(&topic, json!({})).fill(numbers, json!({"size": 4000}));
    fill(0..6000);
    let service = Service::start(|_| Answer::Reset);
    let input = json!({"max_poll_interval_ms": 3000, "buffer_max_bytes": 4 << 20});
    let output = json!({"buffer_max_bytes": 2 << 20, "max_poll_records": 20, "retry_backoff_max_ms": 2000, "max_attempts": 1, "on_error": "skip"});
    let running = run_in(&dir, &service.trigger(&topic, input, output), "").start();
    eventually("it has tried for a while", || service.calls().len() > 30);
    let members = || topic.admin("describe_group", json!({}))["members"].clone();
    let (before, memory) = (members(), running.peak_rss_mib());
    fill(6000..12_000);
    std::thread::sleep(millis(8000));
    assert_eq!(members(), before);
    assert!(
        running.peak_rss_mib() <= memory + 8,
        "{memory} MiB have become {}",
        running.peak_rss_mib()
    );
    assert!(topic.commits().values().all(|offset| *offset == 0));
    service.rule(|_| OK);
    eventually("all is committed", || topic.commits() == topic.ends());
    assert_eq!((service.accepted().len(), members()), (12_000, before));
}

#[test]
fn a_partition_that_is_stuck_does_not_starve_the_others() {
    let (topic, dir) = (Topic::filled(2, 20_000), TempDir::new().unwrap());
    let service =
        Service::start(
            |call| if call.places().contains(&(0, 0)) { Answer::Status(422) } else { OK },
        );
    let output = json!({"buffer_max_bytes": 200_000, "max_poll_records": 100});
    let _running = run_in(&dir, &service.trigger(&topic, json!({}), output), "").start();
    eventually("the other is done", || topic.commits().get(&1) == Some(&10_000));
    assert_eq!(service.accepted().len(), 10_000);
    service.rule(|_| OK);
    eventually("all is committed", || topic.commits() == topic.ends());
    assert_eq!(sorted(service.accepted()), topic.places());
}

#[test]
fn retry_after_is_honoured_and_a_redirect_is_an_outage() {
    let (topic, dir) = (Topic::filled(1, 3), TempDir::new().unwrap());
    let mut answers = [
        Answer::With(429, "retry-after", "2"),
        Answer::With(307, "location", "/elsewhere"),
        Answer::Status(404),
    ]
    .into_iter();
    let service = Service::start(move |_| answers.next().unwrap_or(OK));
    run_in(
        &dir,
        &service.trigger(&topic, json!({}), json!({"max_attempts": 1, "on_error": "skip"})),
        "--until end",
    )
    .succeeds();
    let calls = service.calls();
    assert!(calls.len() == 4 && calls.iter().all(|call| call.body == calls[0].body));
    assert!(calls[1].at - calls[0].at >= millis(2000));
}

#[test]
fn a_refused_or_oversized_record_is_found_and_follows_on_error_and_its_neighbours_arrive() {
    let (topic, letters, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let mut rows = Vec::from_iter((0..100).map(|number| Row::keyed("k", &number.to_string())));
    rows[37].headers.push(("h".into(), blob(b"\xff")));
    rows[80].value = blob("\"".repeat(1500));
    Producer::java(&topic, json!({})).send(&rows);
    let dead_letter = json!({"on_error": "dead_letter", "dead_letter_topic": letters.name});
    for (input, output, end) in [
        (json!({}), json!({}), 37),
        (json!({"on_error": "skip"}), json!({}), 100),
        (json!({}), dead_letter, 100),
    ] {
        let topic = Topic { group: unique("group"), ..topic.clone() };
        let service =
            Service::start(
                |call| if call.places().contains(&(0, 37)) { Answer::Status(409) } else { OK },
            );
        let output = merged(
            output,
            json!({"max_attempts": 3, "refusal_statuses": [409], "max_request_bytes": 3000}),
        );
        let (_, log) = run_in(&dir, &service.trigger(&topic, input, output), "--until end")
            .exits_with((end < 100).into());
        assert!(
            log.contains("at offset 37: it is refused at attempt 3") && log.contains("409"),
            "{log}"
        );
        assert_eq!(log.contains("`max_request_bytes` is 3000"), end == 100);
        let expected = (0..end).filter(|it| ![37, 80].contains(it)).map(|offset| (0, offset));
        assert_eq!((service.accepted(), topic.commit()), (expected.collect(), Some(end)));
        assert_eq!(service.calls().iter().filter(|it| it.places() == [(0, 37)]).count(), 3);
        assert!(service.calls().len() < 20 && service.calls().iter().all(|it| it.size <= 3000));
    }
    let letters = letters.oracle();
    assert_eq!([&letters[0].value, &letters[1].value], [&rows[37].value, &rows[80].value]);
    assert_eq!((letters.len(), &letters[0].headers[0]), (2, &rows[37].headers[0]));
}

#[test]
fn a_stuck_partition_keeps_no_records_of_the_others_for_the_dead_letter_topic() {
    let (topic, letters, dir) = (Topic::new(2), Topic::new(1), TempDir::new().unwrap());
    let service =
        Service::start(
            |call| if call.places().contains(&(0, 0)) { Answer::Status(422) } else { OK },
        );
    let output = json!({"on_error": "dead_letter", "dead_letter_topic": letters.name});
    let running = run_in(&dir, &service.trigger(&topic, json!({}), output), "").start();
    let (producer, mut peaks) = (Producer::java(&topic, json!({})), Vec::new());
    for round in 1..=80 {
        producer
            .send(&[Row::valued("x"), Row { partition: 1, ..Row::valued("y".repeat(400_000)) }]);
        eventually("it has arrived", || service.accepted().len() == round);
        peaks.push(running.peak_rss_mib());
    }
    assert!(peaks[79] < peaks[19] + 12, "{peaks:?}");
}

#[test]
fn an_error_of_the_input_is_not_hidden_by_a_call_that_keeps_failing() {
    let (topic, dir, service) =
        (Topic::new(1), TempDir::new().unwrap(), Service::start(|_| Answer::Status(503)));
    Producer::java(&topic, json!({})).send_values(&["{}", "not JSON"]);
    let mut file = service.trigger(&topic, json!({"value_format": "json"}), json!({}));
    file["outputs"] = json!([file.as_object_mut().unwrap().remove("output"), {"type": "stdout"}]);
    assert_eq!((run_in(&dir, &file, "").start().exit_code(), topic.commit()), (Some(1), Some(0)));
}

#[test]
fn failures_under_auto_commit_are_counted() {
    let (topic, dir, address) = (Topic::filled(1, 5), TempDir::new().unwrap(), free_address());
    let service = Service::start(|call| if call.places()[0].1 < 2 { Answer::Reset } else { OK });
    let file =
        service.trigger(&topic, json!({}), json!({"auto_commit": true, "send_batch": false}));
    let _running = run_in(&dir, &merged(file, json!({"metrics": {"listen": address}})), "").start();
    eventually("the metrics say so", || {
        let (_, text) =
            try_http("GET", &format!("http://{address}/metrics"), &[], "").unwrap_or_default();
        let has = |(name, count)| {
            text.contains(&format!(
                "trigger_{name}_total{{stream=\"stream-0\",task=\"0\"}} {count}\n"
            ))
        };
        [("calls", 5), ("failures", 2), ("records", 3)].into_iter().all(has)
    });
}
