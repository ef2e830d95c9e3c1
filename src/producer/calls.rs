//! The producer's calls, and their replies.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::sequence::ProducerIdAndEpoch;
use crate::cluster::{BrokerId, Metadata};
use crate::error::Result;
use crate::partition::TopicPartition;
use crate::wire::messages::*;
use crate::wire::records::{Body, ProducerSequence};

pub type PollContext = crate::cluster::PollContext<Call>;

pub enum Call {
    Metadata(Vec<String>),
    Produce(InFlightRequest, Vec<(Body, ProducerSequence)>),
    /// InitProducerId, for an idempotent producer without transactions.
    NewId,
    Transaction(TransactionCall),
}

pub enum Reply {
    Metadata(Result<Metadata>),
    Produce(InFlightRequest, Result<Produced>),
    NewId(Result<ProducerIdAndEpoch>),
    Transaction(Result<TransactionReply>),
}

pub enum TransactionReply {
    Done,
    /// The producer id and epoch to use from now on.
    Next(ProducerIdAndEpoch),
    Leaders(Metadata),
}

/// One produce request.
pub struct InFlightRequest {
    pub number: u64,
    pub broker: BrokerId,
    pub partitions: Vec<TopicPartition>,
}

pub struct Produced {
    pub response: ProduceResponse,
    /// The `max.message.bytes` of each topic that refused a batch as too large, if it could be
    /// read.
    pub limits: BTreeMap<Arc<str>, usize>,
}

pub enum TransactionCall {
    Renew(InitProducerIdRequest),
    AddPartitions(AddPartitionsToTxnRequest),
    AddGroup(AddOffsetsToTxnRequest),
    AddOffsets(TxnOffsetCommitRequest),
    End(EndTxnRequest),
    /// A check that fails unless each of these partitions has a leader or is deleted, and the group
    /// has a coordinator.
    CheckLeaders(Vec<TopicPartition>, Option<String>),
}
