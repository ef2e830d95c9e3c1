//! Records in a form that every client's can be compared in, and ways to read them.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, TimestampMillisecondType};
use arrow_array::{Array, RecordBatch};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Blob>,
    pub value: Option<Blob>,
    pub headers: Vec<(String, Option<Blob>)>,
}

/// Bytes that do not flood the output of a failed test.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blob(pub Vec<u8>);

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" of {}", self.0[..self.0.len().min(24)].escape_ascii(), self.0.len())
    }
}

pub fn blob(bytes: impl AsRef<[u8]>) -> Option<Blob> {
    Some(Blob(bytes.as_ref().into()))
}

impl Row {
    pub fn valued(value: impl AsRef<[u8]>) -> Self {
        Self { value: blob(value), ..Self::default() }
    }

    pub fn keyed(key: &str, value: &str) -> Self {
        Self { key: blob(key), ..Self::valued(value) }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.value.as_ref().unwrap().0).unwrap()
    }

    /// The number that [`Producer::fill`] gave it.
    pub fn number(&self) -> i64 {
        self.text().split(' ').next().unwrap().parse().unwrap()
    }

    pub fn to_json(&self) -> Value {
        let encode = |bytes: &Option<Blob>| bytes.as_ref().map(|bytes| STANDARD.encode(&bytes.0));
        let headers: Vec<_> =
            self.headers.iter().map(|(key, value)| json!([key, encode(value)])).collect();
        json!({
            "partition": self.partition, "timestamp": self.timestamp,
            "key": encode(&self.key), "value": encode(&self.value), "headers": headers,
        })
    }

    pub fn from_json(row: &Value) -> Self {
        let decode = |text: &Value| text.as_str().map(|text| Blob(STANDARD.decode(text).unwrap()));
        Self {
            partition: number(&row["partition"]),
            offset: number(&row["offset"]),
            timestamp: row["timestamp"].as_i64().filter(|millis| *millis != -1),
            key: decode(&row["key"]),
            value: decode(&row["value"]),
            headers: items(&row["headers"])
                .map(|it| (it[0].as_str().unwrap().into(), decode(&it[1])))
                .collect(),
        }
    }
}

/// Every mix of null and empty, awkward headers, and odd times.
pub fn awkward_rows() -> Vec<Row> {
    let forms = [None, blob(""), blob("twelve bytes"), blob(b"\xff\0 not UTF-8, and longer")];
    let mut rows = Vec::new();
    for (key, value) in
        forms.iter().flat_map(|key| forms.iter().map(move |value| (key.clone(), value.clone())))
    {
        let headers = ["a", "a", "", "ключ"].map(String::from).into_iter().zip(forms.clone());
        rows.push(Row {
            key,
            value,
            headers: headers.take(rows.len() % 5).collect(),
            ..Row::default()
        });
    }
    let times = [1_700_000_000_000, 1, 1_700_000_000_001, 253_402_300_799_999, 86_400_000];
    for (offset, row) in (0..).zip(&mut rows) {
        (row.offset, row.timestamp) = (offset, Some(times[offset as usize % times.len()]));
    }
    rows
}

/// The rows of a batch in the `records` layout, which must pass Arrow's full validation.
pub fn rows_of(batch: &RecordBatch) -> Vec<Row> {
    batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    let bytes = |column: &dyn Array, row| {
        column.is_valid(row).then(|| Blob(column.as_binary_view().value(row).into()))
    };
    let timestamps = batch["timestamp"].as_primitive::<TimestampMillisecondType>();
    let row = |row| {
        let headers = batch["headers"].as_list::<i32>().value(row);
        let (keys, values) =
            (headers.as_struct().column(0).as_string_view(), headers.as_struct().column(1));
        Row {
            partition: batch["partition"].as_primitive::<Int32Type>().value(row),
            offset: batch["offset"].as_primitive::<Int64Type>().value(row),
            timestamp: timestamps.is_valid(row).then(|| timestamps.value(row)),
            key: bytes(&batch["key"], row),
            value: bytes(&batch["value"], row),
            headers: (0..headers.len())
                .map(|at| (keys.value(at).into(), bytes(values, at)))
                .collect(),
        }
    };
    (0..batch.num_rows()).map(row).collect()
}

pub fn offsets(rows: &[Row]) -> Vec<i64> {
    rows.iter().map(|row| row.offset).collect()
}

pub fn texts(rows: &[Row]) -> Vec<&str> {
    rows.iter().map(Row::text).collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

pub fn numbers(rows: &[Row]) -> Vec<i64> {
    sorted(rows.iter().map(Row::number))
}

pub fn range(range: std::ops::Range<i64>) -> Vec<i64> {
    range.collect()
}

pub async fn connect(builder: InputConfigBuilder) -> KafkaInput {
    KafkaInput::connect(builder.build().unwrap()).await.unwrap()
}

/// The next batch, not yet acked.
pub async fn next(input: &KafkaInput) -> (Vec<Row>, Ack) {
    let (batch, ack) = soon(input.read()).await.unwrap().expect("the read has ended");
    (rows_of(&batch), ack)
}

pub async fn next_event(input: &KafkaInput) -> Event {
    soon(input.next_event()).await.unwrap().expect("the read has ended")
}

pub async fn next_error(input: &KafkaInput) -> Error {
    soon(input.read()).await.expect_err("there was no error")
}

/// Reads and acks at least `count` rows.
pub async fn take(input: &KafkaInput, count: usize) -> Vec<Row> {
    let mut all = Vec::new();
    while all.len() < count {
        let (rows, ack) = next(input).await;
        all.extend(rows);
        ack.ack();
    }
    all
}

/// Reads and acks until a bounded read ends. Each partition's rows stay in the order they came in.
pub async fn drain(input: &KafkaInput) -> Vec<Row> {
    let mut all = Vec::new();
    while let Some((batch, ack)) = soon(input.read()).await.unwrap() {
        all.extend(rows_of(&batch));
        ack.ack();
    }
    all.sort_by_key(|row| row.partition);
    all
}

pub async fn read_until(builder: InputConfigBuilder, until: Until) -> Vec<Row> {
    let input = connect(builder.until(until)).await;
    let rows = drain(&input).await;
    soon(input.close()).await.unwrap();
    rows
}

pub async fn read_all(builder: InputConfigBuilder) -> Vec<Row> {
    read_until(builder, Until::End).await
}

/// Fails if the input gives a batch or an error in the next moment.
pub async fn assert_quiet(input: &KafkaInput) {
    let outcome = tokio::time::timeout(millis(700), input.read()).await;
    assert!(outcome.is_err(), "the input was not quiet: {outcome:?}");
}

/// The numbers of the partitions that the input owns now.
pub fn owned(input: &KafkaInput) -> Vec<i32> {
    input.partitions().iter().map(|status| status.partition.partition()).collect()
}
