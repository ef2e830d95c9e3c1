//! The `logging` block of a stream file.

use tracing::Level;

use crate::config::{FromNode, Section};

/// What a stream file asks of logging. The library installs no subscriber, so it is the program's
/// part to act on this.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Logging {
    /// The least important level that is shown, if the file states one.
    pub level: Option<Level>,
    /// Whether each line is a JSON object.
    pub is_json: bool,
}

impl Logging {
    pub(super) fn read(section: &mut Section<'_>) -> Self {
        let format = section.get::<String>("format").unwrap_or("text".into()).to_lowercase();
        if !["text", "plain", "json"].contains(&format.as_str()) {
            section.reject("format", format_args!("must be text or json, not {format:?}"));
        }
        Self { level: section.get("level"), is_json: format == "json" }
    }
}

impl FromNode for Level {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim()
            .parse()
            .map_err(|_| format!("must be one of error, warn, info, debug, trace, not {text:?}"))
    }
}
