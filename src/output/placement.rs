//! Whether a row goes to the partition that its column names.

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    AsNamed,
    /// Rows without a key stay together, so they keep their order. The others go by their key.
    KeyedByKey,
}

impl Placement {
    /// `None` leaves it to the partitioner. The topic has `count` partitions.
    #[inline]
    pub fn partition(self, named: Option<i32>, has_key: bool, count: i32) -> Option<i32> {
        match self {
            Self::AsNamed => named,
            Self::KeyedByKey if !has_key => Some(named?.rem_euclid(count)),
            Self::KeyedByKey => None,
        }
    }
}
