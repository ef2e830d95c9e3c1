//! A record that does not decode, among a thousand that do.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;

use crate::support::*;

const AVRO: &str = r#"{"type": "record", "name": "R", "fields": [{"name": "s", "type": "string"}, {"name": "n", "type": "long"}]}"#;
const PROTO: &str = "syntax = 'proto3'; message M { string s = 1; sint64 n = 2; }";
const JSON: &str = r#"{"properties": {"s": {"type": "string"}, "n": {"type": "integer"}}}"#;

/// `{s: "ab", n: number}`
fn good(format: Format, number: i64) -> Vec<u8> {
    let varint = [(number * 2) as u8 | 0x80, (number >> 6) as u8];
    match format {
        Format::Avro => [&b"\x04ab"[..], &varint].concat(),
        Format::Protobuf => [&b"\x0a\x02ab\x10"[..], &varint].concat(),
        _ => format!(r#"{{"s":"ab","n":{number}}}"#).into(),
    }
}

/// Partition 0 has the bad record at offset 500. Partition 1 has ten good ones.
fn topic_with(format: Format, bad: &[u8]) -> Topic {
    let topic = Topic::new(2);
    let mut rows = Vec::from_iter((0..1000).map(|number| Row::valued(good(format, number))));
    rows[500] = Row {
        key: blob("k"),
        headers: vec![("h".into(), blob(b"\xff"))],
        timestamp: Some(1_800_000),
        ..Row::valued(bad)
    };
    rows.extend(
        (1000..1010).map(|number| Row { partition: 1, ..Row::valued(good(format, number)) }),
    );
    Producer::java(&topic, json!({})).send(&rows);
    topic
}

/// Acks the next batch in parts, and gives its numbers.
async fn take_numbers(input: &KafkaInput) -> Result<Option<Vec<i64>>> {
    let Some((batch, ack)) = soon(input.read()).await? else { return Ok(None) };
    let (value, offsets) =
        (batch["value"].as_struct(), batch["offset"].as_primitive::<Int64Type>());
    let numbers = value["n"].as_primitive::<Int64Type>().values().to_vec();
    assert!(value["s"].as_string::<i32>().iter().all(|text| text == Some("ab")));
    assert!(numbers.iter().zip(offsets.values()).all(|(number, offset)| number % 1000 == *offset));
    assert_eq!(ack.segments().last().unwrap().rows().end, batch.num_rows());
    let (first, second) = ack.split_at(batch.num_rows() / 2);
    [second, first].iter().for_each(Ack::ack);
    Ok(Some(numbers))
}

async fn all_numbers(input: &KafkaInput) -> Vec<i64> {
    let mut all = Vec::new();
    while let Some(numbers) = take_numbers(input).await.unwrap() {
        all.extend(numbers);
    }
    sorted(all)
}

fn all_but_the_bad() -> Vec<i64> {
    (0..1010).filter(|number| *number != 500).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncated_or_mistyped_record_is_skipped_and_its_neighbours_are_right() {
    for (format, schema, mistyped) in [
        (Format::Avro, AVRO, &b"\x04\xff\xff\x02"[..]),
        (Format::Protobuf, PROTO, b"\x0a\x02ab\x12\x01x"),
        (Format::Json, JSON, br#"{"s":"ab","n":"x"}"#),
    ] {
        let whole = good(format, 500);
        for (bad, rows) in [(&whole[..whole.len() - 1], 1024), (mistyped, 1)] {
            let topic = topic_with(format, bad);
            let builder =
                topic.member().value_format(format).value_schema(schema).batch_max_rows(rows);
            let input = connect(builder.on_error(OnError::Skip).until(Until::End)).await;
            assert_eq!(all_numbers(&input).await, all_but_the_bad());
            input.close().await.unwrap();
            assert_eq!(
                (input.stats().records_skipped, input.stats().rows, topic.commits()),
                (1, 1009, topic.ends())
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn by_default_its_partition_stops_before_it_and_the_others_flow() {
    let topic = topic_with(Format::Json, b"{\"n\": \x1b");
    let input = connect(topic.member().value_format(Format::Json).value_schema(JSON)).await;
    let (mut numbers, mut errors) = (Vec::new(), Vec::new());
    while numbers.len() < 510 || errors.len() < 2 {
        match take_numbers(&input).await {
            Ok(more) => numbers.extend(more.unwrap()),
            Err(error) => errors.push(error.to_string()),
        }
    }
    assert_eq!(sorted(numbers), [range(0..500), range(1000..1010)].concat());
    let expected = format!(
        "bad record in {} at offset 500: the value cannot be read as json: field `n` is not JSON from byte 6 on",
        topic.partition(0)
    );
    assert_eq!(errors[..2], [expected.clone(), expected]);
    input.commit().await.unwrap();
    assert_eq!(topic.commits(), [(0, 500), (1, 10)].into());
    input.seek(&topic.partition(0), Start::Offset(501)).unwrap();
    assert_eq!(take_numbers(&input).await.unwrap().unwrap()[0], 501);

    // A stream stores the rows before it, and then stays failed.
    let (topic, dir) =
        (Topic { group: unique("group"), ..topic }, tempfile::TempDir::new().unwrap());
    let input = topic.input_block(json!({"value_format": "json", "value_schema": {"n": "int64"}}));
    run_in(&dir, &json!({"input": input, "output": {"type": "parquet", "path": "."}}), "")
        .exits_with(1);
    let stored = query(
        dir.path().join(&topic.name),
        "select count(*), max(value.n) from files where partition = 0",
    );
    assert_eq!((stored, topic.commit()), (json!([[500, 499]]), Some(500)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_letter_has_the_original_bytes_and_is_confirmed_before_the_ack() {
    let bad = [0xff; 2000];
    let (topic, letters, too_small) = (
        topic_with(Format::Avro, &bad),
        Topic::new(1),
        Topic::with(1, json!({"max.message.bytes": 1000})),
    );
    let builder = topic
        .member()
        .value_format(Format::Avro)
        .value_schema(AVRO)
        .on_error(OnError::DeadLetter)
        .until(Until::End);

    let input = connect(builder.clone().dead_letter_topic(&too_small.name)).await;
    let error = loop {
        if let Err(error) = take_numbers(&input).await {
            break error.to_string();
        }
    };
    assert!(
        error.contains("at offset 500 to `dead_letter_topic`") && error.contains("too large"),
        "{error}"
    );
    input.close().await.unwrap();
    assert_eq!(topic.commit(), Some(500));

    let input = connect(builder.dead_letter_topic(&letters.name).start(Start::Earliest)).await;
    assert_eq!(all_numbers(&input).await, all_but_the_bad());
    let [letter] = &letters.oracle()[..] else { panic!("there is not just one letter") };
    let context = [
        ("cause", "the value cannot be read as avro: field `s` has a number of more than 64 bits"),
        ("topic", &topic.name),
        ("partition", "0"),
        ("offset", "500"),
        ("timestamp", "1800000"),
    ];
    let headers = [("h".into(), blob(b"\xff"))]
        .into_iter()
        .chain(context.map(|(key, value)| (format!("kafletch.error.{key}"), blob(value))));
    assert_eq!(
        (&letter.key, &letter.value, &letter.headers),
        (&blob("k"), &blob(bad), &headers.collect())
    );
    input.close().await.unwrap();
    assert_eq!((input.stats().records_dead_lettered, topic.commits()), (1, topic.ends()));
}

#[test]
fn a_line_that_does_not_fit_the_schema_fails_alone() {
    let (topic, file) = (Topic::new(1), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "{\"s\":\"ab\",\"n\":64}\n{\"s\":1,\"n\":2}\n{\"n\":65,\"s\":\"ab\"}\n")
        .unwrap();
    let (_, log) = topic
        .produce("--value-format avro")
        .args(["--value-schema", AVRO, "-i"])
        .arg(file.path())
        .exits_with(1);
    assert!(
        log.contains("record 2: cannot write the value as avro: field `s` is a number"),
        "{log}"
    );
    assert_eq!(
        Vec::from_iter(topic.oracle().into_iter().map(|it| it.value)),
        [64, 65].map(|it| blob(good(Format::Avro, it)))
    );
}

#[test]
fn several_threads_decompress_and_decode_to_the_same_rows() {
    let topic = Topic::new(1);
    let row = |number: i64| match number % 7001 {
        7000 => Row::valued("{"),
        _ => Row::valued(format!(r#"{{"s":"ab","n":{number},"more":[{}]}}"#, number % 3)),
    };
    Producer::java(&topic, json!({"compression.type": "gzip"}))
        .send(&Vec::from_iter((0..20_000).map(row)));
    let mut outputs = [1, 3].into_iter().map(|threads| {
        let settings = format!(
            "--set decode_threads={threads} --set on_error=skip --set value_schema={}",
            JSON.replace(' ', "")
        );
        topic.consume(&format!("--until end --value-format json {settings}")).succeeds()
    });
    let alone = outputs.next().unwrap();
    assert!(alone.lines().count() == 19_998 && alone == outputs.next().unwrap());
}
