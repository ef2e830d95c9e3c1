//! The names that log rotation gives to files. No I/O.

use std::path::{Path, PathBuf};

const COMPRESSED: [&str; 8] = ["bz2", "gz", "lz4", "lzo", "xz", "z", "zip", "zst"];

/// Where a rotated file's number or date stands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// `app.log.1`, `app.log-20260131`
    Suffix,
    /// `app.1.log`, `app-2026-01-31.log`. Files that have nothing to do with each other are named
    /// so too.
    Infix,
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|it| COMPRESSED.iter().any(|known| it.eq_ignore_ascii_case(known)))
}

/// The files that this one could be a rotation of, the longest name first.
pub fn originals(path: &Path) -> Vec<(PathBuf, Form)> {
    let name = if is_compressed(path) { path.file_stem() } else { path.file_name() };
    let name = name.and_then(|it| it.to_str()).unwrap_or_default();
    let mut names = Vec::from_iter(without_tag(name).map(|it| (it.to_owned(), Form::Suffix)));
    if let Some((stem, extension)) = name.rsplit_once('.').filter(|(_, it)| !is_tag(it)) {
        names.extend(without_tag(stem).map(|it| (format!("{it}.{extension}"), Form::Infix)));
    }
    names.into_iter().map(|(name, form)| (path.with_file_name(name), form)).collect()
}

/// The log that a name like `app.log.1` plainly belongs to, whether or not that exists.
pub fn named_log(path: &Path) -> Option<PathBuf> {
    let has_extension =
        |it: &Path| it.extension().and_then(|it| it.to_str()).is_some_and(|it| !is_tag(it));
    let mut suffixed = originals(path).into_iter().filter(|(_, form)| *form == Form::Suffix);
    suffixed.next_back().map(|(log, _)| log).filter(|log| has_extension(log))
}

/// Whether two names differ only in their numbers.
pub fn have_one_pattern(one: &Path, other: &Path) -> bool {
    let pattern = |path: &Path| path.to_string_lossy().replace(|c: char| c.is_ascii_digit(), "");
    pattern(one) == pattern(other)
}

fn without_tag(name: &str) -> impl Iterator<Item = &str> {
    let cuts = name.rmatch_indices(['.', '-', '_']).map(|(at, _)| at);
    cuts.filter(|at| *at > 0 && is_tag(&name[at + 1..])).map(|at| &name[..at])
}

fn is_tag(text: &str) -> bool {
    let is_number = text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || ".-_:TZ".contains(c));
    is_number || text == "old"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_rotations_lead_back_to_their_log() {
        let form = |name| {
            let found = originals(&Path::new("d").join(name)).into_iter();
            found.filter(|(path, _)| path == Path::new("d/app.log")).map(|(_, form)| form).next()
        };
        for name in [
            "app.log.1",
            "app.log-20260131",
            "app.log.2026-01-31_12",
            "app.log.2.gz",
            "app.log.old",
        ] {
            assert_eq!(form(name), Some(Form::Suffix), "{name}");
        }
        for name in ["app.1.log", "app-2026-01-31T12-00-00.000.log", "app-1.log.gz"] {
            assert_eq!(form(name), Some(Form::Infix), "{name}");
        }
        for name in ["app.log", "app.log.tmp", "app-errors.log", "app1.log", ".1", ""] {
            assert_eq!(form(name), None, "{name}");
        }
    }
}
