//! Generated expressions must give DuckDB's results.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use fastrand::Rng;
use kafletch::connectors::SqlProcessor;
use kafletch::pipeline::Processor;

use super::generator::{KINDS, expression};
use crate::support::*;

const ROWS: usize = 16;

/// Each column has all its values, and nulls, in an order of its own.
fn table(rng: &mut Rng) -> RecordBatch {
    fn mixed<T: Copy>(rng: &mut Rng, values: &[T]) -> Vec<Option<T>> {
        let all = values.iter().copied().map(Some).chain([None]);
        let mut column = Vec::from_iter(all.cycle().take(ROWS));
        rng.shuffle(&mut column);
        column
    }
    let floats =
        [0.0, 0.5, -2.5, 1.005, 1e15, 1e300, -1e-7, f64::NAN, f64::INFINITY, 3.0, 123456.789];
    let texts = [
        "",
        "abc",
        " a b ",
        "Éa🦀é",
        "12",
        "-1.555",
        "1e2",
        "true",
        "50%",
        "a,b,,c",
        "日本語",
        "ÀBC",
    ];
    let documents =
        [r#"{"a":[1,{"b":"é"}],"c":null}"#, r#"{"a":{"b":1},"c":[true]}"#, "[]", r#"{"c":"\"x"}"#];
    let times = [
        0,
        -1,
        1_709_164_800_000_000,
        1_706_745_599_999_999,
        -2_000_000_000_123_000,
        4_102_444_800_500_000,
    ];
    let decimals = Decimal128Array::from(mixed(rng, &[0, 5, -150, 250, 99_999, -123_456_789]));
    let columns: [(_, ArrayRef); 10] = [
        (
            "i",
            Arc::new(Int64Array::from(mixed(rng, &[0, 1, -1, 3, -7, 1 << 40, i64::MAX, i64::MIN]))),
        ),
        ("k", Arc::new(Int64Array::from(mixed(rng, &[-9, -2, -1, 0, 1, 2, 3, 9])))),
        ("f", Arc::new(Float64Array::from(mixed(rng, &floats)))),
        ("n", Arc::new(decimals.with_precision_and_scale(20, 2).unwrap())),
        ("t", Arc::new(StringViewArray::from(mixed(rng, &texts)))),
        ("u", Arc::new(StringArray::from(mixed(rng, &["", "a", ",", "%", "_b%", "é"])))),
        ("j", Arc::new(StringArray::from(mixed(rng, &documents)))),
        ("b", Arc::new(BooleanArray::from(mixed(rng, &[true, false])))),
        ("d", Arc::new(Date32Array::from(mixed(rng, &[0, -1, 19_782, 19_753, -100_000, 47_482])))),
        ("s", Arc::new(TimestampMicrosecondArray::from(mixed(rng, &times)))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// `None` for a row that fails.
fn evaluate(expression: &str, table: &RecordBatch) -> Vec<Option<String>> {
    let sql = SqlProcessor::new(&format!("SELECT {expression} AS x FROM flow"));
    let processed = match sql.and_then(|mut it| it.process(table.clone())) {
        Ok(processed) => processed,
        // A part without columns is computed at once, so its failure is one of the whole query.
        Err(error)
            if ["divided by zero", "out of the range"]
                .iter()
                .any(|it| error.to_string().contains(it)) =>
        {
            return vec![None; ROWS];
        }
        Err(error) => panic!("{expression}: {error}"),
    };
    let failed = Vec::from_iter(processed.failures().iter().map(|it| it.0));
    let rows = processed.into_rows(table).unwrap();
    let mut texts = rows["x"].as_string::<i32>().iter().flatten();
    (0..ROWS).map(|row| (!failed.contains(&row)).then(|| texts.next().unwrap().into())).collect()
}

#[test]
fn thousands_of_generated_expressions_give_duckdbs_results() {
    let (mut rng, file) = (Rng::with_seed(18), tempfile::NamedTempFile::new().unwrap());
    let table = table(&mut rng);
    let writer =
        arrow_ipc::writer::FileWriter::try_new(File::create(&file).unwrap(), table.schema_ref());
    let mut writer = writer.unwrap();
    writer.write(&table).and_then(|()| writer.finish()).unwrap();

    let expressions = Vec::from_iter((0..4000).map(|count| {
        let inner = expression(&mut rng, KINDS[count % KINDS.len()], 1 + count as u32 % 3);
        format!("coalesce(CAST({inner} AS VARCHAR), 'is null')")
    }));
    let mut duckdb = Command::new(script("peers/python"));
    duckdb.arg(script("peers/expressions.py")).arg(file.path());
    let answers: Value =
        duckdb.stdin(stdin(json!(expressions).to_string())).succeeds().parse().unwrap();

    let (mut differences, mut both_fail, mut one_fails) = (Vec::new(), 0, 0);
    for (expression, answer) in expressions.iter().zip(items(&answers)) {
        // SQL does not say whether a part is evaluated if the result does not need it.
        let may_skip_a_part = expression.matches('(').count() > 6;
        for (row, (ours, theirs)) in
            evaluate(expression, &table).iter().zip(items(answer)).enumerate()
        {
            match (ours.as_deref(), theirs.as_str()) {
                (None, None) => both_fail += 1,
                (None, _) | (_, None) if may_skip_a_part => one_fails += 1,
                // The sign of a NaN means nothing.
                (Some(ours), Some(theirs)) if ours == theirs.replace("-nan", "nan") => {}
                (ours, theirs) => {
                    differences
                        .push(format!("{expression} in row {row}: {ours:?}, not {theirs:?}"));
                    break;
                }
            }
        }
    }
    differences.sort_by_key(String::len);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    // Failures must be among the cases, and those of only one side must stay rare.
    assert!(both_fail > 400 && one_fails < 20, "{both_fail} and {one_fails}");
}
