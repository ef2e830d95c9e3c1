//! What a worker reads from its topics, its group and its files, for a fuzz target.

use super::group::{WorkerAssignment, WorkerSubscription, place};
use super::store::{Catalog, Fold, Offsets, Statuses};
use crate::connectors::file::source::lines::{InvalidText, Lines, encoding_of};
use crate::runtime::parse_offset_file;

/// Each line is also taken as a record: a key, a tab, and a value unless it is a tombstone.
pub fn exercise(data: &[u8]) {
    let (mut catalog, mut statuses, mut offsets) =
        (Catalog::default(), Statuses::default(), Offsets::default());
    for (offset, line) in (0..).zip(String::from_utf8_lossy(data).lines()) {
        let (key, value) = line.split_once('\t').unwrap_or((line, ""));
        let value = serde_json::from_str(value).ok();
        catalog.apply(key, value.as_ref(), offset);
        statuses.apply(key, value.as_ref(), offset);
        offsets.apply(key, value.as_ref(), offset);
    }
    let claims =
        Vec::from_iter(data.split(|byte| *byte == b'\n').take(5).map(WorkerSubscription::decode));
    for grant in place(&catalog.tasks(), &claims, "") {
        assert_eq!(WorkerAssignment::decode(&grant.encode()), grant);
    }
    _ = parse_offset_file(data);

    let (mut lines, (encoding, mark)) = (Lines::new(usize::MAX), encoding_of(data));
    assert!(mark + lines.take(&data[mark..], encoding, true) <= data.len());
    lines.finish(InvalidText::Replace).expect("any bytes make text");
}
