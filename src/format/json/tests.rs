//! The quick ways in and out of columns, against plain ones, on generated JSON.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use fastrand::Rng;

use super::ColumnWriter;
use crate::format::harness::{FormatHarness, compare_with_serde, text_of};
use crate::format::{Cell, Format, UsedFields};

const NAMES: [&str; 7] = [
    "a",
    "A",
    "ab",
    "fourteen_bytes",
    r"\u0061b",
    r#"q\"t"#,
    "a_name_that_is_longer_than_any_label",
];
const TEXTS: [&str; 8] =
    ["", "x", "sixteen bytes ..", "é☕", r"\n", r#"\""#, r"\ud83d\ude00", r"\u001b"];

fn value(rng: &mut Rng, depth: usize, kind: u8) -> String {
    let space = [" ", "", "", "\n"][rng.usize(..4)];
    match kind {
        _ if rng.u8(..10) == 0 => "null".into(),
        0 => (rng.i64(..) >> rng.u32(..64)).to_string(),
        1 => format!("{:.1$}", (rng.f64() - 0.3) * 10f64.powi(rng.i32(-3..9)), rng.usize(..12)),
        2 => rng.bool().to_string(),
        4 if depth > 0 => {
            let items = (0..rng.usize(..4)).map(|_| value(rng, depth - 1, depth as u8));
            format!("[{space}{}]", Vec::from_iter(items).join(&format!("{space},")))
        }
        5.. if depth > 0 => {
            let mut names = Vec::from_iter((0..).zip(NAMES).filter(|it| it.0 != [2, 4][depth % 2]));
            if rng.bool() {
                rng.shuffle(&mut names);
                names.truncate(rng.usize(..=names.len()));
            }
            let member = |(kind, name)| {
                let kind = if rng.u8(..60) == 0 { rng.u8(..6) } else { kind };
                format!("\"{name}\":{space}{}", value(rng, depth - 1, kind))
            };
            format!(
                "{{{}{space}}}",
                Vec::from_iter(names.into_iter().map(member)).join(&format!(",{space}"))
            )
        }
        _ => {
            format!("\"{}\"", String::from_iter((0..rng.usize(..5)).map(|_| TEXTS[rng.usize(..8)])))
        }
    }
}

#[test]
fn a_record_decodes_as_serde_json_reads_it_also_when_it_is_damaged() {
    let rng = &mut Rng::with_seed(5);
    for _ in 0..600 {
        let mut record = value(rng, 2, 5).into_bytes();
        compare_with_serde(&record);
        let at = rng.usize(..record.len());
        record[at] = *rng.choice(b"\"\\,:{}[]0-.e \x01\xff").unwrap();
        let is_json = serde_json::from_slice::<&serde_json::value::RawValue>(&record).is_ok()
            && str::from_utf8(&record).is_ok();
        assert_eq!(super::check(&record).is_ok(), is_json, "{}", record.escape_ascii());
        compare_with_serde(&record);
    }
}

#[test]
fn columns_are_written_as_their_cells_are_and_unused_fields_change_no_other() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let records = Vec::from_iter((0..20).map(|_| value(rng, 3, 5)));
        let mut harness = FormatHarness::new(Format::Json, &[]);
        let (all, errors) = harness.decode(&records);
        assert_eq!(errors, [""; 0]);
        harness.part.used_fields = Some(UsedFields(vec!["a".into()]));
        let (some, writer) =
            (harness.decode(&records).0, ColumnWriter::new(&all.field, &all.array));
        for row in 0..records.len() {
            let (mut quick, mut plain) = (Vec::new(), Vec::new());
            writer.write(row, &mut quick).unwrap();
            Cell::of(&all.field, &all.array, row).unwrap().write_json(&mut plain);
            assert_eq!(String::from_utf8(quick), String::from_utf8(plain));
            let [all, some] = [&all, &some]
                .map(|it| serde_json::from_str::<serde_json::Value>(&text_of(it, row)).unwrap());
            assert_eq!(
                (&some["a"], &some["A"], some["fourteen_bytes"].is_null()),
                (&all["a"], &all["A"], true)
            );
        }
    }
}

#[test]
fn a_field_that_comes_twice_has_its_last_value_and_the_rest_keeps_all() {
    let records = [
        r#"{"a": 1, "b": [{"c": "x"}], "d": {"e": 1}}"#,
        r#"{"a": 1, "b": [{"c": "x", "\u0063": "y"}], "d": {"e": 1}, "d": {}, "a": 2}"#,
    ];
    let (typed, errors) = FormatHarness::new(Format::Json, &[]).decode(&records);
    let mut columns = Vec::new();
    ColumnWriter::new(&typed.field, &typed.array).write(1, &mut columns).unwrap();
    let columns = serde_json::from_slice::<serde_json::Value>(&columns).unwrap();
    assert_eq!((&columns["a"], &columns["b"][0]["c"]), (&2.into(), &"y".into()));
    assert!(columns["d"]["e"].is_null() && errors.is_empty());
    assert_eq!(text_of(&typed, 1), r#"{"a":2,"b":[{"c":"y"}],"d":{"e":null}}"#);
    assert_eq!(
        typed.rest.unwrap().as_string::<i32>().value(1),
        r#"{"a":1,"a":2,"b":[{"c":"x","c":"y"}],"d":{"e":1},"d":{}}"#
    );
}

#[test]
fn a_field_that_comes_twice_changes_no_other_field() {
    let records = [r#"{"a":1,"a":2,"f":NaN,"g":-Infinity,"s":"x\ud800","n":1.50,"n":NaN}"#];
    let (typed, errors) = FormatHarness::new(Format::Json, &[]).decode(&records);
    assert_eq!(errors, [""; 0]);
    let column = |name| typed.array.as_struct().column_by_name(name).unwrap();
    let number = |name| column(name).as_primitive::<Float64Type>().value(0);
    assert!(number("f").is_nan() && number("n").is_nan() && number("g") == f64::NEG_INFINITY);
    assert_eq!(
        typed.rest.as_ref().unwrap().as_string::<i32>().value(0),
        r#"{"s":"x\ud800","a":1,"a":2,"n":1.50,"n":NaN}"#
    );
}

#[test]
fn a_double_has_the_digits_that_rust_prints() {
    let rng = &mut Rng::with_seed(6);
    for number in (0..20_000)
        .map(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-6..18)))
        .chain([0.0, -0.0, 1e-4, 1e14])
    {
        let mut text = Vec::new();
        Cell::Double(number).write_json(&mut text);
        let (text, rusts) = (String::from_utf8(text).unwrap(), format!("{number:?}"));
        assert_eq!((text.parse(), text.len()), (Ok(number), rusts.len()), "{text}");
    }
}

#[test]
fn a_string_is_escaped_as_serde_json_escapes_it() {
    let rng = &mut Rng::with_seed(7);
    for _ in 0..2000 {
        let symbols = &['"', '\\', 'a', 'b', ':', ' ', '~', 'é', '\n'][..rng.usize(1..10)];
        let text = String::from_iter((0..rng.usize(..90)).map(|_| rng.choice(symbols).unwrap()));
        let mut written = Vec::new();
        super::write_string(&text, &mut written);
        assert_eq!(String::from_utf8(written).unwrap(), serde_json::to_string(&text).unwrap());
    }
}
