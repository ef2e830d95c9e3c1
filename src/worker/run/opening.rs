//! Making a task of the runtime from a unit.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;

use super::herder::Spec;
use super::host::context_for;
use super::planner::Planner;
use super::{WorkerState, source};
use crate::cluster::at_startup;
use crate::config::{FromNode, Origin};
use crate::consumer::Topics;
use crate::error::{Error, Result};
use crate::input::NewTopic;
use crate::runtime::{Stop, Supervisor, Task, Watch, catch_panic, run_blocking};
use crate::stream::{Output, Stream};
use crate::sync::lock;
use crate::worker::settings::{CheckedConfig, Role, Secrets, SinkClient};
use crate::worker::store::Unit;

/// Runs it until it is stopped, or has failed for good.
pub async fn supervise(
    worker_state: Arc<WorkerState>,
    unit: Unit,
    spec: Spec,
    watch: Arc<Watch>,
    stop: Stop,
) {
    let policy =
        catch_panic(checked_config(&worker_state, &spec)).await.flatten().map(|it| it.policy);
    let policy = policy.unwrap_or_else(|_| {
        CheckedConfig::fallback_policy(&spec.definition, &worker_state.settings)
    });
    let secrets = Arc::<Mutex<Secrets>>::default();
    let (number, own_watch, latest) = (unit.task.unwrap_or(0), watch.clone(), secrets.clone());
    let reword =
        Box::new(move |error: Error| Error::permanent(lock(&latest).mask(&error.to_string())));
    let open = Arc::new(move |_, stop| {
        let (worker_state, unit, spec, watch, secrets) =
            (worker_state.clone(), unit.clone(), spec.clone(), own_watch.clone(), secrets.clone());
        async move {
            let checked_config = checked_config(&worker_state, &spec).await?;
            *lock(&secrets) = checked_config.secrets.clone();
            open(worker_state, unit, spec, checked_config, watch, stop).await
        }
        .boxed()
    });
    _ = Supervisor { number, open, policy, watch, stop, reword }.run().await;
}

/// It is made anew for each attempt, as a secret may have been rotated and a link changed.
async fn checked_config(
    worker_state: &Arc<WorkerState>,
    spec: &Spec,
) -> Result<Arc<CheckedConfig>> {
    let checked_config = worker_state.checked_config(spec.definition.clone()).await?;
    Ok(checked_config.map_err(|faults| CheckedConfig::error(faults, |_| Origin::Code))?.into())
}

async fn open(
    worker_state: Arc<WorkerState>,
    unit: Unit,
    spec: Spec,
    checked_config: Arc<CheckedConfig>,
    watch: Arc<Watch>,
    stop: Stop,
) -> Result<Task> {
    let context = context_for(&worker_state, &unit, &checked_config);
    let (Some(number), Some((stored, plan))) = (unit.task, spec.task) else {
        return Planner::open(worker_state, context, spec.defined_at, checked_config).await;
    };
    let shared = checked_config.clone();
    let config = run_blocking(move || shared.reveal(&stored)).await?;
    match checked_config.role {
        Role::Sink(output, ref client) => {
            let output = run_blocking(move || output(config, context)).await?;
            open_sink(&worker_state, (unit.connector, number), client, output, stop).await
        }
        Role::Source(start, ref client) => {
            source::open(worker_state, context, plan, (start, (**client).clone()), config, watch)
                .await
        }
    }
}

async fn open_sink(
    worker_state: &WorkerState,
    (name, number): (String, usize),
    client: &SinkClient,
    output: Output,
    stop: Stop,
) -> Result<Task> {
    let mut input = client.input(&name, number);
    if let Some(topic) = &client.dead_letters {
        provide_topic(worker_state, topic.name(), Some(topic.clone())).await?;
    }
    if let Some(names) = input.consumer.topics.names().map(<[_]>::to_vec) {
        let cluster = &worker_state.admin.cluster;
        at_startup(|| cluster.invite_topics(&names)).await?;
        // Topics that are yet to come are waited for, as those of a pattern are.
        if let Err(Error::UnknownTopic { topic }) =
            at_startup(|| cluster.metadata(Some(&names))).await?.check()
        {
            tracing::warn!("topic {topic:?} does not exist yet");
            let pattern = Vec::from_iter(names.iter().map(|it| regex_lite::escape(it))).join("|");
            input.consumer.topics =
                Topics::Matching(FromNode::from_text(&pattern).map_err(Error::permanent)?);
            input.consumer.metadata_max_age =
                input.consumer.metadata_max_age.min(Duration::from_secs(2));
        }
    }
    let tasks =
        worker_state.catalog.read().get(&name).map_or(1, |it| it.tasks.len()).max(number + 1);
    let (_, open) =
        Stream::from_kafka(name, input).with_tasks(tasks).with_output(output).into_opener();
    open(number, stop).await
}

/// If it is missing, creates it as `creation` says, or else leaves that to the broker's own setting.
pub async fn provide_topic(
    worker_state: &WorkerState,
    name: &str,
    creation: Option<NewTopic>,
) -> Result<()> {
    let (cluster, names) = (&worker_state.admin.cluster, [name.to_owned()]);
    match (at_startup(|| cluster.topic(name)).await, creation) {
        (Err(Error::UnknownTopic { .. }), Some(topic)) => {
            worker_state.admin.ensure_topic(topic).await
        }
        (Err(Error::UnknownTopic { .. }), None) => {
            at_startup(|| cluster.invite_topics(&names)).await
        }
        (outcome, _) => outcome.map(drop),
    }
}
