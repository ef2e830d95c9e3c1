//! Turning a batch's typed keys and values into bytes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use tokio::time::timeout;

use super::OutputConfig;
use crate::batch::{ColumnChoice, Replacement};
use crate::cluster::STARTUP_TIMEOUT;
use crate::error::{Error, Result};
use crate::format::{Encoder, Format, OriginalParts, Registry};

pub struct Encoding {
    /// The encoders for the key and for the value. `None` for a part that is written as bytes.
    encoders: [Option<Encoder>; 2],
    time_limit: Duration,
}

#[derive(Default)]
pub struct Encoded {
    pub parts: [Option<Replacement>; 2],
    /// The error for each row that could not be encoded, by row index.
    pub failures: BTreeMap<usize, Error>,
}

impl Encoding {
    pub async fn connect(config: &OutputConfig) -> Result<Self> {
        let registry = Registry::connect(config.formats.registry.as_ref()).await?.map(Arc::new);
        let mut encoders = [None, None];
        for (encoder, part) in encoders
            .iter_mut()
            .zip(config.formats.parts())
            .filter(|(_, it)| it.format != Format::Bytes)
        {
            *encoder = Some(
                within(
                    STARTUP_TIMEOUT,
                    Encoder::connect(part.clone(), registry.clone(), &config.topic),
                )
                .await?,
            );
        }
        Ok(Self { encoders, time_limit: config.producer.delivery_timeout })
    }

    pub async fn encode(
        &self,
        batch: &RecordBatch,
        columns: &ColumnChoice,
        originals: &OriginalParts,
    ) -> Result<Encoded> {
        let mut encoded = Encoded::default();
        for ((slot, encoder), original) in
            encoded.parts.iter_mut().zip(&self.encoders).zip(originals)
        {
            let Some(encoder) = encoder else { continue };
            let typed = if encoder.part().name == "key" {
                columns.typed_key(batch)?
            } else {
                Some(columns.typed_value(batch)?)
            };
            let Some(typed) = typed else { continue };
            let original =
                original.as_deref().filter(|_| columns.uses_default_column(encoder.part().name));
            let (bytes, failures) =
                within(self.time_limit, encoder.encode(&typed, original)).await?;
            encoded.failures.extend(failures);
            *slot = Some(Replacement { bytes, stale_header: encoder.part().header });
        }
        Ok(encoded)
    }
}

/// Puts a time limit on `work`, as the registry client would otherwise retry through any outage.
async fn within<T>(time_limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Error::connection(
            "the schema registry",
            format_args!("it has been failing for {time_limit:?}"),
        )
    };
    timeout(time_limit, Box::pin(work)).await.map_err(late)?
}
