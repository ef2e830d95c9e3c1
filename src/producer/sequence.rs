//! A producer's id and epoch, and the sequence numbers of one partition.

use crate::wire::records::ProducerSequence;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProducerIdAndEpoch {
    pub producer_id: i64,
    pub epoch: i16,
}

/// The sequence state of one partition. A batch gets its sequence number when it is first sent, and
/// keeps it in retries.
#[derive(Debug, Default)]
pub struct Sequence {
    pub next: ProducerSequence,
    /// Whether a batch has been sent with the sequence number in `next`.
    pub is_used: bool,
    /// Whether the broker may expect a sequence number other than the one in `next`.
    pub is_broken: bool,
}

impl Sequence {
    pub fn advance(&mut self, count: usize) {
        (self.next, self.is_used) = (self.next.after(count), false);
    }

    pub fn abandon(&mut self) {
        self.is_broken |= self.is_used;
    }

    pub fn restart(&mut self, ProducerIdAndEpoch { producer_id, epoch }: ProducerIdAndEpoch) {
        *self =
            Self { next: ProducerSequence { producer_id, epoch, sequence: 0 }, ..Self::default() };
    }

    pub fn identity(&self) -> ProducerIdAndEpoch {
        ProducerIdAndEpoch { producer_id: self.next.producer_id, epoch: self.next.epoch }
    }

    pub fn take(&mut self) -> ProducerSequence {
        self.is_used = true;
        self.next
    }
}
