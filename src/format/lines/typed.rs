//! Finding typed keys and values in a JSON line, with their numbers as they were written.

use serde_json::{Map, Value};

use crate::batch::{KEY_REST, KEY_TEXT, REST, field_name, is_meta, is_records};
use crate::format::json::members_of;
use crate::format::{Cell, ValueError, ValueResult};

/// Gives the JSON text of the key and of the value, where they are typed and not null. The line's
/// other fields go to `others`.
pub fn take_typed(
    line: &[u8],
    [is_key_typed, is_value_typed]: [bool; 2],
    others: &mut Map<String, Value>,
) -> ValueResult<[Option<Vec<u8>>; 2]> {
    let members = members_of(line);
    let names = members.iter().flatten().map(|(name, _)| &**name);
    let is_meta = is_meta(names.clone());
    if is_value_typed && !is_meta && !is_records(names) {
        return Ok([None, Some(line.into())]);
    }
    let (mut key, mut value, mut rests, mut fields) = (None, None, [None, None], Vec::new());
    let members = members?;
    for (name, text) in &members {
        let cell = || Cell::from_json(text.as_bytes());
        match (&**name, is_meta) {
            ("key", false) | ("__meta_key", true) if is_key_typed => key = Some(*text),
            ("value", false) | ("__value__", true) if is_value_typed => value = Some(*text),
            (KEY_REST, _) if is_key_typed => rests[0] = Some(cell()?),
            (REST, _) if is_value_typed => rests[1] = Some(cell()?),
            (_, true) if is_value_typed && let Some(name) = field_name(name) => {
                fields.push((Cell::text(name), cell()?))
            }
            _ => {
                _ = others.insert(
                    name.to_string(),
                    serde_json::from_str(text)
                        .map_err(|error| ValueError::new(format_args!("is not JSON: {error}")))?,
                )
            }
        }
    }
    let [key_rest, rest] = rests.map(|rest| rest.filter(|it| *it != Cell::Null));
    let object = if is_value_typed { Cell::Object(fields) } else { Cell::Null };
    let key = join(key, Cell::Null, key_rest)?;
    let written = others.get(KEY_TEXT).and_then(Value::as_str).map(str::as_bytes);
    let key = match key.as_ref().zip(written) {
        Some((key, written)) if is_same_json(key, written) => Some(written.into()),
        _ => key,
    };
    Ok([key, join(value, object, rest)?])
}

fn is_same_json(shown: &[u8], written: &[u8]) -> bool {
    Cell::from_json(shown)
        .ok()
        .zip(Cell::from_json(written).ok())
        .is_some_and(|it| it.0.shows(&it.1))
}

/// Returns the JSON of a key or a value, merged with the fields of its rest column. `otherwise` is
/// used if `text` is `None`.
fn join<'a>(
    text: Option<&'a str>,
    otherwise: Cell<'a>,
    rest: Option<Cell<'a>>,
) -> ValueResult<Option<Vec<u8>>> {
    if text.is_none_or(|it| it == "null") && rest == Some(Cell::Object(Vec::new())) {
        return Ok(Some(b"null".into()));
    }
    let mut cell = match text {
        Some(text) if rest.is_none() => return Ok((text != "null").then(|| text.into())),
        Some(text) => Cell::from_json(text.as_bytes())?,
        None => otherwise,
    };
    rest.into_iter().for_each(|rest| cell.restore(rest));
    let mut text = Vec::new();
    cell.write_json(&mut text);
    Ok((cell != Cell::Null).then_some(text))
}
