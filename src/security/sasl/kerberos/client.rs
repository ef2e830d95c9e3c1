//! The `kerberos` settings block, and getting tickets with those settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::conf::Conf;
use super::gss::Gss;
use super::kdc::{self, PREAUTH_REQUIRED};
use super::key::{ETYPES, Key, Principal};
use super::keytab::keys_of;
use super::messages::{KeyHint, Reply, Request, Ticket, usage};
use crate::config::{Secret, Section, read_bytes};
use crate::error::{Error, Result};
use crate::security::sasl::lease::Lease;
use crate::sync::lock;

const WRONG_KEY: i64 = 24;
const NO_SHARED_ETYPE: i64 = 14;

pub struct Kerberos {
    service_name: String,
    principal: Principal,
    proof: KerberosCredential,
    conf: Conf,
    /// The cached tickets, keyed by the principal of the server that they are for.
    tickets: Mutex<BTreeMap<Principal, Lease<Ticket>>>,
}

enum KerberosCredential {
    /// The path of a keytab. It is read again for each ticket-granting ticket, since keys are
    /// rotated.
    Keytab(PathBuf),
    Password(Secret),
}

impl Kerberos {
    pub fn read(section: &mut Section<'_>) -> Option<Self> {
        let service_name = section.get("service_name").unwrap_or("kafka".to_owned());
        let name: Option<String> = section.require("principal");
        if section.has("keytab") == section.has("password") {
            section.reject_block("needs either `keytab` or `password`; ticket caches are not read");
        }
        let keytab = section
            .get::<String>("keytab")
            .map(|path| KerberosCredential::Keytab(path.trim_start_matches("FILE:").into()));
        let proof = section.get("password").map(KerberosCredential::Password).or(keytab);
        let path = section
            .get("krb5_conf")
            .or(std::env::var("KRB5_CONFIG").ok())
            .unwrap_or("/etc/krb5.conf".into());
        let conf = Conf::load(Path::new(&path))
            .map_err(|message| section.reject("krb5_conf", message))
            .ok()?;

        let name = name?;
        let Some((name, realm)) =
            name.rsplit_once('@').or(conf.default_realm.as_deref().map(|it| (&*name, it)))
        else {
            section.reject("principal", "needs its @REALM, as `krb5_conf` has no default_realm");
            return None;
        };
        let principal =
            Principal { parts: name.split('/').map(String::from).collect(), realm: realm.into() };
        if conf.kdcs(realm).is_empty() {
            section.reject(
                "krb5_conf",
                format_args!("lists no kdc for the realm {realm:?}; DNS is not asked for one"),
            );
        }
        let kerberos =
            Self { service_name, principal, proof: proof?, conf, tickets: Mutex::default() };
        kerberos.stored_keys().map_err(|message| section.reject("keytab", message)).ok()?;
        Some(kerberos)
    }

    /// Gets a ticket for the broker at `host`, and starts a GSSAPI exchange. The service principal
    /// has the host name as the cluster advertises it: DNS is not asked for a canonical name.
    pub async fn begin(&self, host: &str) -> Result<Gss> {
        let host = host.trim_end_matches('.').to_lowercase();
        let home = &self.principal.realm;
        let realm = self.conf.realm_of(&host).unwrap_or(home);
        // Each ticket on the path is requested with the one before it. If the broker is in another
        // realm, that realm must trust ours directly.
        let mut path = vec![
            Principal::service("krbtgt", home, home),
            Principal::service("krbtgt", realm, home),
        ];
        path.dedup();
        path.push(Principal::service(&self.service_name, &host, realm));

        let old = lock(&self.tickets).get(&path[path.len() - 1]).cloned();
        Lease::renew(old, self.follow(&path)).await.map(Gss::new)
    }

    pub fn forget(&self) {
        lock(&self.tickets).clear();
    }

    /// Gets the last ticket of `path`, starting from the furthest cached ticket that is still
    /// fresh.
    async fn follow(&self, path: &[Principal]) -> Result<Ticket> {
        let fresh = |(index, server)| Some((index, lock(&self.tickets).get(server)?.fresh()?));
        let (known, mut ticket) = match path.iter().enumerate().rev().find_map(fresh) {
            Some(found) => found,
            None => (0, self.keep(&path[0], self.first_ticket(&path[0]).await?)),
        };
        for server in &path[known + 1..] {
            ticket = self.keep(server, self.further_ticket(server, &ticket).await?);
        }
        Ok(ticket)
    }

    fn keep(&self, server: &Principal, ticket: Ticket) -> Ticket {
        lock(&self.tickets).insert(server.clone(), Lease::new(ticket.clone(), ticket.lifetime));
        ticket
    }

    async fn first_ticket(&self, server: &Principal) -> Result<Ticket> {
        let fail = |cause| Error::login(kdc::name(&server.realm), cause);
        let refusal = |code| kdc::refusal(code, &self.principal, server);
        let stored = self.stored_keys().map_err(|message| fail(format!("`keytab` {message}")))?;
        // The KDC encrypts its reply with the first listed encryption type that it has a key for,
        // so the types in our keytab go first.
        let mut etypes = ETYPES.to_vec();
        etypes.sort_by_key(|etype| stored.iter().all(|key| key.etype() != *etype));
        let request = Request::new(Some(&self.principal), server, etypes).map_err(fail)?;

        let mut bytes =
            kdc::exchange(&self.conf, &server.realm, &request.initial(None).map_err(fail)?).await?;
        let mut hints = parse(&bytes, server)?.hints();
        let mut proven = None;
        if parse(&bytes, server)?.error_code == Some(PREAUTH_REQUIRED) {
            let etypes = hints.iter().map(|hint| hint.etype).chain(ETYPES);
            proven = etypes
                .take(16)
                .find_map(|etype| self.keys(etype, &stored, &hints).into_iter().next());
            let proof =
                request.initial(Some(proven.as_ref().ok_or_else(|| refusal(NO_SHARED_ETYPE))?));
            bytes = kdc::exchange(&self.conf, &server.realm, &proof.map_err(fail)?).await?;
            hints.splice(..0, parse(&bytes, server)?.hints());
        }
        let reply = parse(&bytes, server)?;
        reply.error_code.map_or(Ok(()), |code| Err(refusal(code)))?;
        let open = |key: &Key| reply.open(key, usage::AS_REP, request.nonce);
        (proven.as_ref().and_then(open))
            .or_else(|| self.keys(reply.etype()?, &stored, &hints).iter().find_map(open))
            .ok_or_else(|| refusal(WRONG_KEY))
    }

    async fn further_ticket(&self, server: &Principal, granting: &Ticket) -> Result<Ticket> {
        let fail = |cause| Error::login(kdc::name(&server.realm), cause);
        let request = Request::new(None, server, ETYPES.into()).map_err(fail)?;
        let bytes =
            kdc::exchange(&self.conf, &server.realm, &request.granted_by(granting).map_err(fail)?)
                .await?;
        let reply = parse(&bytes, server)?;
        reply.error_code.map_or(Ok(()), |code| Err(kdc::refusal(code, &self.principal, server)))?;
        let ticket = reply.open(&granting.key, usage::TGS_REP, request.nonce);
        ticket.ok_or_else(|| fail("its reply is not to our request".into()))
    }

    fn stored_keys(&self) -> Result<Vec<Key>, String> {
        let KerberosCredential::Keytab(path) = &self.proof else { return Ok(Vec::new()) };
        keys_of(
            &self.principal,
            &read_bytes(path).map_err(|error| format!("cannot be read from {path:?}: {error}"))?,
        )
    }

    /// The client's keys of one encryption type, from the keytab or derived from the password.
    fn keys(&self, etype: i32, stored: &[Key], hints: &[KeyHint]) -> Vec<Key> {
        let KerberosCredential::Password(password) = &self.proof else {
            return stored.iter().filter(|key| key.etype() == etype).cloned().collect();
        };
        let hint = hints.iter().find(|hint| hint.etype == etype);
        let salt = hint
            .and_then(|hint| hint.salt.clone())
            .unwrap_or_else(|| self.principal.default_salt());
        Vec::from_iter(Key::from_password(
            etype,
            password.reveal(),
            &salt,
            hint.and_then(|hint| hint.iterations),
        ))
    }
}

fn parse<'a>(bytes: &'a [u8], server: &Principal) -> Result<Reply<'a>> {
    Reply::parse(bytes)
        .ok_or_else(|| Error::protocol(kdc::name(&server.realm), "it is not a Kerberos message"))
}

impl fmt::Debug for Kerberos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kerberos").field("principal", &self.principal).finish_non_exhaustive()
    }
}
