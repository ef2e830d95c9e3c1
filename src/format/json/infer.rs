//! Guessing the columns from the first records.

use crate::format::shape::{Extent, MAX_COLUMNS};
use crate::format::{Cell, Member, Shape};

/// An object with more names than this is likely a map, whose names never end.
const MAX_MEMBERS: usize = 1000;

/// `None` if no record is JSON. If any is an object, only the objects count.
pub fn infer<'a>(records: impl Iterator<Item = &'a [u8]>) -> Option<Shape> {
    let (mut objects, mut others) = (None, None);
    for cell in records.filter_map(|record| Cell::from_json(record).ok()) {
        let seen: &mut Option<Shape> =
            if let Cell::Object(_) = cell { &mut objects } else { &mut others };
        let merged =
            seen.get_or_insert(Shape::Null).merge(&shape_of(&cell, &mut Extent::default()));
        if seen.insert(merged).count_columns() > MAX_COLUMNS {
            break;
        }
    }
    objects.or(others).map(|shape| settle(&shape, &mut Extent::default()))
}

fn shape_of(cell: &Cell<'_>, extent: &mut Extent) -> Shape {
    match cell {
        Cell::Null => Shape::Null,
        Cell::Flag(_) => Shape::Flag,
        Cell::Integer(number) if i64::try_from(*number).is_ok() => Shape::Int64,
        Cell::Integer(_) => Shape::Decimal(38, 0),
        Cell::Bytes(_) => Shape::Text,
        Cell::List(items) => extent.enter(1, |extent| {
            let shapes = items.iter().take(100).map(|item| shape_of(item, extent));
            Shape::List(shapes.fold(Shape::Null, |all, one| all.merge(&one)).into())
        }),
        Cell::Object(members) => extent.enter(members.len().min(MAX_MEMBERS), |extent| {
            let members = members.iter().take(MAX_MEMBERS);
            Shape::Struct(
                members
                    .map(|(name, it)| {
                        Member::new(name.to_text().unwrap_or_default(), shape_of(it, extent))
                    })
                    .collect(),
            )
        }),
        _ => Shape::Float64,
    }
}

/// Where nothing but nulls and empty objects was seen, anything may come.
fn settle(shape: &Shape, extent: &mut Extent) -> Shape {
    match shape {
        _ if *shape == Shape::Null || shape.is_empty_struct() => Shape::Json,
        Shape::List(item) => extent.enter(1, |extent| Shape::List(settle(item, extent).into())),
        Shape::Struct(members) => extent.enter(members.list.len().min(MAX_MEMBERS), |extent| {
            let members = members.list.iter().take(MAX_MEMBERS);
            Shape::Struct(
                members.map(|it| Member::new(&it.name, settle(&it.shape, extent))).collect(),
            )
        }),
        other => other.clone(),
    }
}
