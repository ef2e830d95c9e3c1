//! Where typed columns stand.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, Date32Array, DictionaryArray, RecordBatch, UInt64Array};

use crate::support::*;

fn names(batch: &RecordBatch) -> String {
    Vec::from_iter(batch.schema_ref().fields().iter().map(|it| it.name().as_str())).join(" ")
}

#[tokio::test(flavor = "multi_thread")]
async fn fields_replace_the_value_and_keep_clear_of_our_columns_and_a_copy_loses_nothing() {
    let source = Topic::new(1);
    let values = [
        r#"{"a":1,"__meta_offset":2,"___meta_offset":3,"__value__":4}"#,
        r#"{"a":"x","__meta_offset":5,"___meta_offset":6,"__value__":7,"late":[8]}"#,
    ];
    let tombstone = Row { value: None, ..Row::keyed("é", "") };
    Producer::java(&source, json!({})).send(&[
        Row::keyed("k", values[0]),
        tombstone,
        Row::valued(values[1]),
        Row::valued("null"),
    ]);

    for (layout, expected) in [
        (
            Layout::Meta,
            "a ___meta_offset ____meta_offset ___value__ __meta_source __meta_partition __meta_offset __meta_key __meta_timestamp __meta_ingest_time __meta_ext __meta_rest",
        ),
        (Layout::Records, "topic partition offset timestamp key value headers __meta_rest"),
    ] {
        let target = Topic::new(1);
        let builder =
            source.input().layout(layout).key_format(Format::String).value_format(Format::Json);
        let input = connect(builder.batch_max_rows(1).fixed_schema(true).until(Until::End)).await;
        let output =
            open(target.output().key_format(Format::String).value_format(Format::Json)).await;
        while let Some((batch, ack)) = soon(input.read()).await.unwrap() {
            assert_eq!(
                (names(&batch).replace(" late", ""), batch.schema()),
                (expected.into(), input.schema())
            );
            output.forward(&batch, ack).await.unwrap();
        }
        output.close().await.unwrap();
        let contents = |rows: Vec<Row>| rows.into_iter().map(|row| (row.key, row.value));
        let kept = contents(source.oracle())
            .filter(|(_, value)| value.is_some() || layout == Layout::Records);
        assert!(contents(target.oracle()).eq(kept), "{:?}", target.oracle());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_table_is_written_in_a_schema_that_is_derived_and_registered() {
    let columns: [(_, ArrayRef); 3] = [
        ("key", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "a"]))),
        ("value", Arc::new(UInt64Array::from(vec![Some(u64::MAX), None]))),
        ("day", Arc::new(Date32Array::from(vec![0, 1]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for (format, name) in [(Format::Avro, "avro"), (Format::Json, "json")] {
        let topic = Topic::new(1);
        let output = open(topic.output().value_format(format).schema_registry(&*REGISTRY)).await;
        output.send_batch(&batch).await.unwrap().await.unwrap();
        let lines = topic
            .consume(&format!("--until end --value-format {name} --registry {}", *REGISTRY))
            .succeeds();
        assert_eq!(
            lines.replace("\"value\":null,", ""),
            "{\"key\":\"a\",\"value\":18446744073709551615,\"day\":\"1970-01-01\"}\n{\"key\":\"a\",\"day\":\"1970-01-02\"}\n"
        );
        assert!(topic.oracle().iter().all(|row| row.key.is_none()));
    }
}
