//! What `krb5.conf` says about realms and their KDCs.

use std::collections::BTreeMap;
use std::path::Path;

use crate::config::read_text;

const KDC_PORT: u16 = 88;
/// The most files that are read. The limit also stops a file that includes itself.
const MAX_FILES: usize = 100;

#[derive(Debug, Default)]
pub struct Conf {
    pub default_realm: Option<String>,
    kdcs: BTreeMap<String, Vec<(String, u16)>>,
    realms_by_domain: BTreeMap<String, String>,
}

impl Conf {
    pub fn load(path: &Path) -> Result<Self, String> {
        let (mut conf, mut files) = (Self::default(), vec![path.to_owned()]);
        for _ in 0..MAX_FILES {
            let Some(file) = files.pop() else { return Ok(conf) };
            if let Ok(entries) = std::fs::read_dir(&file) {
                let is_conf =
                    |path: &Path| path.extension().is_none_or(|extension| extension == "conf");
                files.extend(
                    entries.flatten().map(|entry| entry.path()).filter(|path| is_conf(path)),
                );
                continue;
            }
            let text = read_text(&file)
                .map_err(|error| format!("cannot be read from {file:?}: {error}"))?;
            files.extend(conf.parse(&text).into_iter().map(Into::into));
        }
        Err(format!("includes more than {MAX_FILES} files"))
    }

    /// Parses one file's text, and gives the paths that it includes. If the default realm or a
    /// domain's realm is set twice, the first value wins.
    pub fn parse<'a>(&mut self, text: &'a str) -> Vec<&'a str> {
        let (mut section, mut blocks, mut included) = ("", Vec::new(), Vec::new());
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
            if let Some(("include" | "includedir", path)) = line.split_once(char::is_whitespace) {
                included.push(path.trim());
            } else if let Some((name, _)) =
                line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
            {
                (section, blocks) = (name, Vec::new());
            } else if line.starts_with('}') {
                blocks.pop();
            } else if let Some((key, value)) = line.split_once('=') {
                match (section, &blocks[..], key.trim(), value.trim().trim_matches('"')) {
                    (_, _, key, "{" | "") => blocks.push(key),
                    ("libdefaults", [], "default_realm", realm) => {
                        _ = self.default_realm.get_or_insert(realm.into())
                    }
                    ("realms", [realm], "kdc", list) => {
                        self.kdcs
                            .entry(realm.to_string())
                            .or_default()
                            .extend(list.split_whitespace().filter_map(kdc));
                    }
                    ("domain_realm", [], domain, realm) => {
                        _ = self
                            .realms_by_domain
                            .entry(domain.to_lowercase())
                            .or_insert(realm.into())
                    }
                    _ => {}
                }
            }
        }
        included
    }

    pub fn kdcs(&self, realm: &str) -> &[(String, u16)] {
        self.kdcs.get(realm).map_or(&[], Vec::as_slice)
    }

    /// The realm that `[domain_realm]` gives for the host itself, or else for its longest listed
    /// domain.
    pub fn realm_of(&self, host: &str) -> Option<&str> {
        let domains = host.match_indices('.').flat_map(|(at, _)| [&host[at..], &host[at + 1..]]);
        [host]
            .into_iter()
            .chain(domains)
            .find_map(|it| self.realms_by_domain.get(it))
            .map(String::as_str)
    }
}

fn kdc(text: &str) -> Option<(String, u16)> {
    let text = text.trim_start_matches("tcp/");
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
        _ => (text, KDC_PORT),
    };
    Some((host.trim_matches(['[', ']']).into(), port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn realms_kdcs_and_domains_are_found() {
        let text = "includedir /etc/krb5.conf.d/\r\n[libdefaults]\n # default_realm = NO\n default_realm = A.ORG\n\
                    [realms]\n A.ORG = {\n  kdc = one\n  auth_to_local_names = {\n   kdc = no\n  }\n  kdc = [::1]:750\n }\n\
                    [domain_realm]\n .b.org = B.ORG\n special.b.org = A.ORG\n";
        let mut conf = Conf::default();
        assert_eq!(conf.parse(text), ["/etc/krb5.conf.d/"]);
        assert_eq!(conf.default_realm.as_deref(), Some("A.ORG"));
        assert_eq!(conf.kdcs("A.ORG"), [("one".into(), 88), ("::1".into(), 750)]);
        assert_eq!(
            ["x.y.b.org", "special.b.org", "c.org"].map(|it| conf.realm_of(it)),
            [Some("B.ORG"), Some("A.ORG"), None]
        );
    }
}
