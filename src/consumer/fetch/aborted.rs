//! Telling the batches of aborted transactions from the rest, for `read_committed`.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::wire::messages::AbortedTransaction;
use crate::wire::records::BatchHeader;

/// Tracks the aborted transactions of one partition in one fetch response, batch by batch.
#[derive(Debug, Default)]
pub struct Aborted {
    /// The aborted transactions that reading has not reached yet, with the nearest one last.
    ahead: Vec<AbortedTransaction>,
    /// The producers that are inside an aborted transaction.
    inside: BTreeSet<i64>,
}

impl Aborted {
    pub fn new(mut transactions: Vec<AbortedTransaction>) -> Self {
        transactions.sort_by_key(|transaction| Reverse(transaction.first_offset));
        Self { ahead: transactions, inside: BTreeSet::new() }
    }

    /// Whether the batch lies in an aborted transaction, or is the marker that ends one.
    ///
    /// A transaction counts only from its first offset, so that an earlier marker of the same
    /// producer is not mistaken for its end.
    #[inline]
    pub fn covers(&mut self, header: &BatchHeader) -> bool {
        while let Some(reached) = self.ahead.pop_if(|it| it.first_offset < header.next_offset) {
            self.inside.insert(reached.producer_id);
        }
        header.is_transactional() && self.inside.contains(&header.stamp.producer_id)
    }

    pub fn end(&mut self, producer_id: i64) {
        self.inside.remove(&producer_id);
    }
}
