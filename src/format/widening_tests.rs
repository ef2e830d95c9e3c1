//! Random JSON whose fields appear, vanish and change type, through decoders and into shared columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BinaryArray, RecordBatch};
use fastrand::Rng;
use serde_json::{Value, json};

use super::harness::{FormatHarness, text_of};
use super::*;
use crate::batch::{Typed, with_typed};

/// `kinds` limits the types, so that some seeds have few conflicts.
fn random_json(rng: &mut Rng, depth: usize, kinds: &[u8]) -> Value {
    match kinds[rng.usize(..kinds.len())] {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(-99..99).into(),
        3 => rng.i64(..).into(),
        4 => rng.u64(..).into(),
        5 => (f64::from(rng.i32(..)) + 0.25).into(),
        7 if depth > 0 => (0..rng.usize(..3)).map(|_| random_json(rng, depth - 1, kinds)).collect(),
        8 if depth > 0 => random_object(rng, depth - 1, kinds),
        _ => String::from_iter(
            (0..rng.usize(..4)).map(|_| rng.choice(['7', '"', '\\', '\n', '🦀']).unwrap()),
        )
        .into(),
    }
}

fn random_object(rng: &mut Rng, depth: usize, kinds: &[u8]) -> Value {
    let member = |rng: &mut Rng| (rng.char('a'..='f').into(), random_json(rng, depth, kinds));
    Value::Object((0..rng.usize(..4)).map(|_| member(rng)).collect())
}

/// Columns have null for what is absent, and 1.0 for 1.
fn plain(value: &Value) -> Value {
    match value {
        Value::Object(members) => Value::Object(
            members
                .iter()
                .filter(|it| !it.1.is_null())
                .map(|(name, it)| (name.clone(), plain(it)))
                .collect(),
        ),
        Value::Array(items) => items.iter().map(plain).collect(),
        Value::Number(number) => {
            match number.as_f64().filter(|it| number.is_f64() && it.fract() == 0.0) {
                Some(whole) => (whole as i64).into(),
                None => value.clone(),
            }
        }
        _ => value.clone(),
    }
}

/// Whether a column shows this value, without any help from the rest.
fn shows(column: &Value, value: &Value) -> bool {
    match (column, value) {
        (Value::Object(columns), Value::Object(members)) => {
            columns.len() == members.len()
                && members
                    .iter()
                    .all(|(name, it)| columns.get(name).is_some_and(|own| shows(own, it)))
        }
        (Value::Array(columns), Value::Array(items)) => {
            columns.len() == items.len()
                && columns.iter().zip(items).all(|(own, it)| shows(own, it))
        }
        (Value::String(text), _) if !value.is_string() => {
            text.parse().is_ok_and(|it| plain(&it) == *value)
        }
        _ => column == value,
    }
}

fn decode(records: &[Value]) -> RecordBatch {
    decode_texts(Vec::from_iter(records.iter().map(|it| format!("{it:#}"))))
}

fn decode_texts(texts: Vec<String>) -> RecordBatch {
    let (typed, errors) = FormatHarness::new(Format::Json, &[]).decode(&texts);
    assert_eq!(errors, [""; 0]);
    let bytes = RecordBatch::try_from_iter([(
        "value",
        Arc::new(BinaryArray::from_iter_values(texts)) as _,
    )]);
    with_typed(&bytes.unwrap(), None, Some(typed), &rest_field()).unwrap()
}

#[test]
fn every_value_is_in_its_column_however_the_records_are_cut_and_merged() {
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let kinds = Vec::from_iter((0..rng.usize(1..6)).map(|_| rng.u8(..9)));
        let (mut widest, mut stored, mut expected) = (
            Widest::new([Store::Parquet, Store::Folder][seed as usize % 2]),
            Vec::new(),
            Vec::new(),
        );
        for _ in 0..rng.usize(1..8) {
            let records =
                Vec::from_iter((0..rng.usize(1..4)).map(|_| random_object(rng, 2, &kinds)));
            let batch = decode(&records);
            widest.admit(&batch).unwrap();
            stored.push(batch);
            expected.extend(records.iter().map(plain));
            // As a file is written anew now and then.
            if rng.bool() {
                stored =
                    stored.iter().flat_map(|it| widest.conform(it).map(Result::unwrap)).collect();
            }
        }
        let mut expected = expected.iter();
        for batch in stored.iter().flat_map(|it| widest.conform(it).map(Result::unwrap)) {
            let whole = Typed::value_of(&batch);
            let columns = Typed::new(whole.field.clone(), whole.array.clone());
            for (row, value) in (0..batch.num_rows()).zip(&mut expected) {
                let [whole, shown] =
                    [&whole, &columns].map(|it| plain(&text_of(it, row).parse().unwrap()));
                assert!(
                    whole == *value && shows(&shown, value),
                    "seed {seed}: {value} is {shown}, {whole}"
                );
            }
        }
        assert_eq!(expected.next(), None);
    }
}

#[test]
fn both_values_of_a_repeated_field_stay_in_the_rest_when_columns_widen() {
    let batch = decode_texts(vec![r#"{"o": {"a": 1, "a": 2, "b": 3}}"#.into()]);
    let mut widest = Widest::new(Store::Parquet);
    widest.admit(&batch).unwrap();
    widest.admit(&decode(&[json!({"o": {"a": "x", "b": "y"}})])).unwrap();
    let batch = widest.conform(&batch).next().unwrap().unwrap();
    assert_eq!(batch["__meta_rest"].as_string::<i32>().value(0), r#"{"o":{"a":1,"a":2,"b":3}}"#);
    assert_eq!(text_of(&Typed::value_of(&batch), 0), r#"{"o":{"a":2,"b":3}}"#);
}

#[test]
fn a_stream_has_new_fields_in_its_rest_and_refuses_what_a_column_cannot_hold() {
    let mut widest = Widest::new(Store::Arrow);
    widest.admit(&decode(&[json!({"n": 1, "later": null})])).unwrap();
    let fields = widest.fields_for_any_value([false, true]);
    let batch = conform(&decode(&[json!({"n": 2.0, "later": "hi", "new": [1]})]), &fields)
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(batch["__meta_rest"].as_string::<i32>().value(0), r#"{"new":[1]}"#);
    assert_eq!(text_of(&Typed::value_of(&batch), 0), r#"{"n":2,"later":"hi","new":[1]}"#);
    let refusal = conform(&decode(&[json!({"n": 2.5})]), &fields).next().unwrap().unwrap_err();
    assert_eq!(refusal.to_string(), "field `n` is a number that does not fit the type Int64");
}

#[test]
fn names_that_never_end_go_to_the_rest_once_the_columns_are_full() {
    let object =
        |start: usize| Value::from_iter((start..start + 1001).map(|n| (format!("k{n}"), 1)));
    let mut widest = Widest::new(Store::Parquet);
    for start in (0..12).map(|run| run * 2000) {
        let batch = decode(&[object(start)]);
        widest.admit(&batch).unwrap();
        let text = text_of(&Typed::value_of(&widest.conform(&batch).next().unwrap().unwrap()), 0);
        assert_eq!(plain(&text.parse().unwrap()), object(start));
    }
    assert_eq!(Shape::of(&widest.fields()[0]).unwrap().count_columns(), 10_001);
}

#[test]
fn values_that_are_no_objects_never_cost_the_objects_their_columns() {
    let (objects, strays) = (decode(&[json!({"a": 1})]), decode(&[json!(5), json!("ping")]));
    for batches in [[&objects, &strays], [&strays, &objects]] {
        let mut widest = Widest::new(Store::Folder);
        batches.iter().for_each(|it| widest.admit(it).unwrap());
        let rows = Typed::value_of(&widest.conform(&strays).next().unwrap().unwrap());
        assert_eq!([text_of(&rows, 0), text_of(&rows, 1)], ["5", r#""ping""#]);
        assert_eq!(super::tests::columns(&rows), "a Int64");
    }
}

#[test]
fn a_folder_takes_only_types_that_engines_can_cast_its_earlier_files_to() {
    let nanos = Shape::Time(cell::Clock::Utc, cell::NANO);
    let union = Shape::Union(
        [Member::new("string", Shape::Text), Member::new("int", Shape::Int32)]
            .into_iter()
            .collect(),
    );
    let batch = |shape: &Shape| {
        RecordBatch::new_empty(arrow_schema::Schema::new(vec![shape.field("value")]).into())
    };
    for (stored, later, expected) in [
        (Shape::Text, Shape::Bytes, Shape::Mixed),
        (Shape::Text, union, Shape::Mixed),
        (nanos.clone(), nanos.clone(), nanos.clone()),
        (Shape::Null, nanos, Shape::Time(cell::Clock::Utc, cell::MICRO)),
    ] {
        let mut widest = Widest::new(Store::Folder);
        widest.admit_stored(batch(&stored).schema()).unwrap();
        widest.admit(&batch(&later)).unwrap();
        assert_eq!(Shape::of(&widest.fields()[0]), Ok(expected));
    }
}

#[test]
fn long_lists_that_gain_many_columns_come_in_small_parts() {
    let narrow = decode(&vec![json!({"l": vec![json!({"a": 1}); 100]}); 200]);
    let mut widest = Widest::new(Store::Arrow);
    widest.admit(&narrow).unwrap();
    widest
        .admit(&decode(&[json!({"l": [Value::from_iter((0..900).map(|n| (n.to_string(), 1)))]})]))
        .unwrap();
    let sizes = Vec::from_iter(
        widest.conform(&narrow).flatten().map(|it| (it.num_rows(), it.get_array_memory_size())),
    );
    assert_eq!(sizes.iter().map(|it| it.0).sum::<usize>(), 200);
    assert!(sizes.iter().all(|it| it.1 < 40 << 20), "{sizes:?}");
}

#[test]
fn bytes_and_distant_times_in_a_column_of_text_are_written_back_as_they_were() {
    let millis = json!({"type": "long", "logicalType": "timestamp-millis"});
    for (of, value) in [(json!("bytes"), json!({"base64": "/wA="})), (millis, json!(i64::MAX))] {
        let schemas =
            [json!("string"), of].map(|of| tests::record(json!([{"name": "a", "type": of}])));
        let records = [
            tests::encode(Format::Avro, &schemas[0], r#"{"a": "word"}"#),
            tests::encode(Format::Avro, &schemas[1], &json!({"a": value}).to_string()),
        ];
        let (mut widest, mut last) = (Widest::new(Store::Folder), None);
        for (schema, record) in schemas.iter().zip(&records) {
            let (typed, _) = tests::local(Format::Avro, schema).decode(&[record]);
            let bytes = RecordBatch::try_from_iter([("value", typed.array.clone())]).unwrap();
            let batch = with_typed(&bytes, None, Some(typed), &rest_field()).unwrap();
            widest.admit(&batch).unwrap();
            last = widest.conform(&batch).next();
        }
        let stored = Typed::value_of(&last.unwrap().unwrap());
        assert_eq!(tests::columns(&stored), "a Mixed");
        assert_eq!(
            tests::local(Format::Avro, &schemas[1]).encode(&stored),
            [Ok(records[1].clone())]
        );
    }
}
