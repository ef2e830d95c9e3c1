//! The connectors that every worker has.

mod file_monitor;
mod file_stream;
mod follower;
pub mod lines;
mod mark;
mod sinks;
mod tail;

use super::plugin::{Plugin, Plugins};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn plugins() -> Plugins {
    let mut plugins = Plugins::default();
    plugins.add(Plugin::source::<file_stream::FileStreamSource>());
    plugins.add(Plugin {
        takes_any_package: true,
        ..Plugin::source::<file_monitor::FileMonitorSource>()
    });
    sinks::plugins().into_iter().for_each(|plugin| plugins.add(plugin));
    plugins
}
