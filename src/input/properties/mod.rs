//! Translating other clients' property files into our settings.

mod jaas;
mod translate;

#[cfg(test)]
mod tests;

pub(crate) use translate::translate;
