//! Two processes feed a table while they are killed and frozen, their catalog fails them, and another
//! client appends, compacts and expires.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread::sleep;

use super::*;

#[derive(Default)]
struct Weather {
    is_down: AtomicBool,
    /// Our commits wait while this is locked for writing.
    gate: RwLock<()>,
    requests: AtomicUsize,
    lost_answers: AtomicUsize,
}

impl Weather {
    /// Repeats another client's change until it is committed. On a busy machine, each of its attempts
    /// can be slower than the interval of our commits, and lose. So after five, our commits are held
    /// up until it is through.
    fn let_through(&self, what: &str, mut attempt: impl FnMut() -> bool) {
        if !(0..5).any(|_| attempt()) {
            let _held = self.gate.write().unwrap();
            eventually(what, attempt);
        }
    }
}

/// `maintain` is called after each kill.
fn each_record_lands_once(kills: usize, maintain: impl Fn(&Table, &Weather)) -> (Topic, Table) {
    let (topic, table, dir) = (Topic::new(4), Table::new(), TempDir::new().unwrap());
    let (weather, random) = (Arc::<Weather>::default(), Mutex::new(fastrand::Rng::with_seed(3)));
    let shared = weather.clone();
    let relayed = table.behind(move |request, catalog| {
        shared.requests.fetch_add(1, Ordering::Relaxed);
        let _passage = is_append(&request).then(|| shared.gate.read());
        let fate = random.lock().unwrap().u8(..if is_append(&request) { 5 } else { 30 });
        match fate {
            _ if shared.is_down.load(Ordering::Relaxed) => None,
            0 => reply(503, &[], ""),
            3 if request.path.ends_with("refs") => reply(200, &[], r#"{"metadata": {"#),
            1 | 2 if is_append(&request) => {
                shared.lost_answers.fetch_add(1, Ordering::Relaxed);
                request.forward(catalog).and(None)
            }
            _ => request.forward(catalog),
        }
    });
    let output = json!({"commit_interval_ms": 1500, "partition_by": ["bucket(2, offset)"]});
    let file = merged(
        relayed.stream(&topic, json!({"auto_commit_interval_ms": 100}), output),
        json!({"retry_backoff_max_ms": 1000}),
    );
    let shown = ShownOnFailure(dir.path().join("log"));
    let log = File::options().create(true).append(true).open(&shown.0).unwrap();
    let start = || run_in(&dir, &file, "").stderr(log.try_clone().unwrap()).start();
    let (mut processes, mut random, load) =
        ([start(), start()], fastrand::Rng::with_seed(9), Load::start(&topic, 300));

    // That moment is within a commit.
    let mut pick_at_a_random_moment = || {
        eventually("both take part", || topic.member_count() == 2);
        let before = topic.commits();
        eventually("they make progress", || topic.commits() != before);
        let wanted = weather.requests.load(Ordering::Relaxed) + random.usize(1..6);
        eventually("they ask the catalog", || weather.requests.load(Ordering::Relaxed) >= wanted);
        random.usize(..2)
    };
    for kill in 0..kills {
        let victim = pick_at_a_random_moment();
        processes[victim] = start();
        maintain(&table, &weather);
        if kill == kills / 2 {
            let frozen = &processes[pick_at_a_random_moment()];
            frozen.signal("STOP");
            eventually("it is evicted", || topic.member_count() == 1);
            sleep(millis(2500));
            frozen.signal("CONT");
            pick_at_a_random_moment();
            weather.is_down.store(true, Ordering::Relaxed);
            // The long form outlasts a commit's retries.
            sleep(millis(if kills > 2 { 30_000 } else { 3000 }));
            weather.is_down.store(false, Ordering::Relaxed);
        }
    }
    load.stop();
    eventually("all is committed", || topic.commits() == topic.ends());
    drop(processes);
    maintain(&table, &weather);
    table.land(&in_new_group(&topic));
    let (places, lost) = (table.places(), weather.lost_answers.load(Ordering::Relaxed));
    assert!(places == topic.places() && lost > 0, "{} rows, {lost} lost answers", places.len());
    println!("{} records, {kills} kills, {lost} lost answers", places.len());
    (topic, table)
}

#[test]
fn beside_pyiceberg() {
    each_record_lands_once(2, |table, weather| {
        for op in ["append", "compact", "expire"] {
            weather.let_through(op, || {
                table.try_call(op, json!({"rows": [{"topic": "theirs"}]})).is_ok()
            });
        }
    });
}

#[test]
#[ignore = "slow"]
fn with_thirty_kills_beside_spark() {
    let (topic, table) = each_record_lands_once(30, |table, weather| {
        for sql in [
            "INSERT INTO $t (topic) VALUES ('theirs')",
            "CALL system.rewrite_data_files(table => '$t', options => map('min-input-files', '2'))",
            "CALL system.expire_snapshots(table => '$t', older_than => TIMESTAMP '2999-01-01', retain_last => 1)",
        ] {
            let sql = json!({"sql": sql.replace("$t", &table.whole_name())});
            // Spark gives up after a few conflicts.
            weather.let_through("Spark gets through", || {
                table.try_call("sql", sql.clone()).inspect_err(|it| println!("{it:.300}")).is_ok()
            });
        }
    });
    let counts = table.spark("SELECT count(offset) n, count(DISTINCT partition, offset) d FROM $t");
    assert_eq!(counts, json!([{"n": topic.places().len(), "d": topic.places().len()}]));
}
