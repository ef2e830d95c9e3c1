//! The connectors that are compiled in, with their types erased.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::api::{
    Config, Connector, Context, Fields, Objection, Setting, SinkTask, SourceBatch, SourceTask,
};
use crate::error::Result;
use crate::runtime::adapt_sink;
use crate::stream::Output;

pub struct Plugin {
    pub class: &'static str,
    pub version: &'static str,
    pub settings: Vec<Setting>,
    pub validate: fn(&Config) -> Vec<Objection>,
    pub start: fn(Config, Context) -> Opening<dyn AnyConnector>,
    pub tasks: Tasks,
    /// Whether any class whose name ends in its short one selects it.
    pub takes_any_package: bool,
}

pub enum Tasks {
    Source { start: StartSource, check_offset: fn(&Fields, &Fields) -> Result<(), String> },
    Sink(MakeOutput),
}

pub type StartSource = fn(Config, Context) -> Opening<dyn AnySourceTask>;
pub type MakeOutput = fn(Config, Context) -> Result<Output>;
type Opening<T> = BoxFuture<'static, Result<Box<T>>>;

pub trait AnyConnector: Send {
    fn plan(&mut self, max_tasks: usize) -> BoxFuture<'_, Result<Vec<Config>>>;

    fn changed(&mut self) -> BoxFuture<'_, Result<()>>;
}

pub trait AnySourceTask: Send {
    fn poll(&mut self) -> BoxFuture<'_, Result<SourceBatch>>;
}

#[derive(Default)]
pub struct Plugins(Vec<Arc<Plugin>>);

impl Plugin {
    pub fn source<C: Connector<Task: SourceTask>>() -> Self {
        Self::new::<C>(Tasks::Source {
            start: |config, context| {
                C::Task::start(config, context).map_ok(|it| Box::new(it) as _).boxed()
            },
            check_offset: C::Task::check_offset,
        })
    }

    pub fn sink<C: Connector<Task: SinkTask>>() -> Self {
        Self::new::<C>(Tasks::Sink(|config, context| {
            Ok(Output::Custom(Box::new(move |_| {
                C::Task::start(config.clone(), context.clone()).map_ok(adapt_sink).boxed()
            })))
        }))
    }

    pub fn new<C: Connector>(tasks: Tasks) -> Self {
        Self {
            class: C::CLASS,
            version: C::VERSION,
            settings: C::settings(),
            validate: C::validate,
            start: |config, context| {
                C::start(config, context).map_ok(|it| Box::new(it) as _).boxed()
            },
            tasks,
            takes_any_package: false,
        }
    }

    pub fn is_source(&self) -> bool {
        matches!(self.tasks, Tasks::Source { .. })
    }

    pub fn kind(&self) -> &'static str {
        if self.is_source() { "source" } else { "sink" }
    }
}

impl Plugins {
    /// It takes the place of one of the same class.
    pub fn add(&mut self, plugin: Plugin) {
        self.0.retain(|it| it.class != plugin.class);
        self.0.push(plugin.into());
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Plugin>> {
        self.0.iter()
    }

    pub fn find(&self, name: &str) -> Option<&Arc<Plugin>> {
        let name = name.trim();
        let is_short_for = |it: &&Arc<Plugin>| {
            is_alias(name, it.class, "Connector")
                || (it.takes_any_package && name.ends_with(short_name(it.class)))
        };
        self.iter().find(|it| it.class == name).or_else(|| self.iter().rfind(is_short_for))
    }
}

/// A class goes by its last dotted part too, with or without the word for its kind.
pub fn is_alias(name: &str, class: &str, kind: &str) -> bool {
    let short = short_name(class);
    name == class || name == short || short.strip_suffix(kind) == Some(name)
}

fn short_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

impl<C: Connector> AnyConnector for C {
    fn plan(&mut self, max_tasks: usize) -> BoxFuture<'_, Result<Vec<Config>>> {
        Connector::plan(self, max_tasks).boxed()
    }

    fn changed(&mut self) -> BoxFuture<'_, Result<()>> {
        Connector::changed(self).boxed()
    }
}

impl<T: SourceTask> AnySourceTask for T {
    fn poll(&mut self) -> BoxFuture<'_, Result<SourceBatch>> {
        SourceTask::poll(self).boxed()
    }
}
