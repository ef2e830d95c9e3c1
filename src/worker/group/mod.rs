//! Which worker runs which task, as Kafka's group coordinator has them agree.

mod driver;
mod member;
mod placement;
mod protocol;

#[cfg(feature = "internals")]
pub use self::{
    placement::place,
    protocol::{WorkerAssignment, WorkerSubscription},
};
pub use driver::{check_group, join};
pub use member::{GroupView, Member};
