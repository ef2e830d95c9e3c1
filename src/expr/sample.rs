//! A few records of many types, for the tests and the fuzz target.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, ListBuilder, StringBuilder, StructBuilder};
use arrow_array::*;
use arrow_schema::{DataType, Field};

use crate::batch::REST;

/// Three decoded records, of which the last is a tombstone. The rest of the first has repeated fields.
pub fn records() -> RecordBatch {
    fn text(items: [Option<&str>; 3]) -> ArrayRef {
        Arc::new(StringArray::from_iter(items))
    }
    fn object(fields: Vec<(&str, ArrayRef)>) -> ArrayRef {
        let field = |(name, it): &(&str, ArrayRef)| Field::new(*name, it.data_type().clone(), true);
        let types = fields.iter().map(field).collect();
        let columns = fields.into_iter().map(|it| it.1).collect();
        Arc::new(StructArray::new(types, columns, Some(vec![true, true, false].into())))
    }
    let mut tags = ListBuilder::new(StringBuilder::new());
    tags.extend([Some(vec![Some("a"), Some("b")]), Some(Vec::new()), None]);
    let value = object(vec![
        // A struct's fields may hold anything where it is null.
        ("id", Arc::new(Int64Array::from(vec![1, i64::MAX, 7]))),
        ("price", Arc::new(Float64Array::from(vec![Some(0.5), None, None]))),
        ("name", text([Some("Zoé"), Some("12"), None])),
        ("user", object(vec![("email", text([Some("secret"); 3])), ("age", text([Some("9"); 3]))])),
        ("tags", Arc::new(tags.finish())),
        ("timestamp", text([Some("noon"); 3])),
    ]);
    let pair =
        vec![Field::new("key", DataType::Utf8, true), Field::new("value", DataType::Binary, true)];
    let mut headers = ListBuilder::new(StructBuilder::from_fields(pair, 2));
    for value in ["first", "last"] {
        let pairs = headers.values();
        pairs.field_builder::<StringBuilder>(0).expect("it is text").append_value("h");
        pairs.field_builder::<BinaryBuilder>(1).expect("it is bytes").append_value(value);
        pairs.append(true);
    }
    (0..3).for_each(|_| headers.append(true));
    let rest = r#"{"Phone":"secret","user":{"pin":"secret"},"user":{"pin":"secret","town":"w","town":"x"}}"#;
    let columns: [(_, ArrayRef); 5] = [
        ("timestamp", Arc::new(TimestampMillisecondArray::from(vec![0, 86_400_000, i64::MAX]))),
        ("key", Arc::new(BinaryArray::from(vec![&b"1"[..], b"\xff", b""]))),
        ("value", value),
        ("headers", Arc::new(headers.finish())),
        (REST, text([Some(rest), None, None])),
    ];
    RecordBatch::try_from_iter(columns).expect("each column has three rows")
}
