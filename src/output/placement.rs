//! Whether a row goes to the partition that its column names.

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    FromColumn,
    /// Rows with a key are partitioned by their key. Rows without one go to the named partition
    /// modulo the partition count, so that they stay together and keep their order.
    ByKey,
}

impl Placement {
    /// The row's partition in a topic of `count` partitions. `None` leaves it to the partitioner.
    #[inline]
    pub fn partition(self, named: Option<i32>, has_key: bool, count: i32) -> Option<i32> {
        match self {
            Self::FromColumn => named,
            Self::ByKey if !has_key => Some(named?.rem_euclid(count)),
            Self::ByKey => None,
        }
    }
}
