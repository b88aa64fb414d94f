//! Who may do what: secrets and tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use serde::Deserialize;

use crate::{Error, Result};

const MIN_SECRET: usize = 16;

/// A secret in the configuration, which names only its environment variable: `{ env = "NAME" }`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Secret {
    env: String,
}

/// A text in the configuration that may be a secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a text, or { env = \"NAME\" }")]
pub enum Text {
    Plain(String),
    Secret(Secret),
}

impl Text {
    pub fn read(&self) -> Result<String> {
        match self {
            Self::Plain(text) => Ok(text.clone()),
            Self::Secret(secret) => secret.read(),
        }
    }
}

/// A derived reader would also take `["NAME"]`, which the API would not know for a secret.
impl TryFrom<BTreeMap<String, String>> for Secret {
    type Error = &'static str;

    fn try_from(mut keys: BTreeMap<String, String>) -> Result<Self, Self::Error> {
        let env = keys.remove("env").filter(|_| keys.is_empty());
        env.map(|env| Self { env }).ok_or("a secret is written as { env = \"NAME\" }")
    }
}

impl Secret {
    pub(crate) fn read(&self) -> Result<String> {
        std::env::var(&self.env).map_err(|_| Error::Config(format!("the environment variable {} is not set", self.env)))
    }

    /// A secret that must be too long to guess.
    pub(crate) fn read_strong(&self) -> Result<String> {
        let short = || {
            Error::Config(format!(
                "{} must hold at least {MIN_SECRET} characters; try `openssl rand -hex 16`",
                self.env
            ))
        };
        Some(self.read()?).filter(|secret| secret.len() >= MIN_SECRET).ok_or_else(short)
    }
}

/// Reading and writing are separate: a device's token reads nothing. `operate` reads, and acts on alerts.
/// `admin` does everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Read,
    Write,
    Operate,
    Admin,
}

/// A `[tokens.NAME]` section.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenConfig {
    /// At least 16 characters. Required.
    secret: Secret,
    /// `"read"`, `"write"`, `"operate"` or `"admin"`. See [Access](access.md). Required.
    pub scope: Scope,
    /// The tables that it may read or write. Default: all.
    pub tables: Option<Vec<String>>,
}

/// What a caller is allowed.
#[derive(Clone, Debug)]
pub struct Grant {
    /// That of its token.
    pub name: String,
    scope: Scope,
    /// `None` for all tables.
    tables: Option<Vec<String>>,
}

impl Grant {
    pub fn has(&self, scope: Scope) -> bool {
        self.scope == scope || self.scope == Scope::Admin || (self.scope, scope) == (Scope::Operate, Scope::Read)
    }

    pub fn allows(&self, scope: Scope, table: &str) -> bool {
        self.has(scope) && self.tables.as_ref().is_none_or(|tables| tables.iter().any(|name| name == table))
    }

    pub fn has_all_tables(&self) -> bool {
        self.tables.is_none()
    }
}

/// The configured tokens. Only their digests are kept, so a comparison's time gives nothing away.
#[derive(Clone, Debug, Default)]
pub struct Tokens(Vec<(Vec<u8>, Arc<Grant>)>);

impl Tokens {
    pub fn new(configs: &BTreeMap<String, TokenConfig>) -> Result<Self> {
        let mut tokens = Self::default();
        for (name, config) in configs {
            let refuse = |reason: &dyn std::fmt::Display| Error::Config(format!("token `{name}`: {reason}"));
            let secret = config.secret.read_strong().map_err(|error| refuse(&error))?;
            if config.scope == Scope::Admin && config.tables.is_some() {
                return Err(refuse(&"an admin token cannot be limited to tables"));
            }
            if tokens.find(secret.as_bytes()).is_some() {
                return Err(refuse(&"another token has the same secret"));
            }
            tokens.add(&secret, Grant { name: name.clone(), scope: config.scope, tables: config.tables.clone() });
        }
        Ok(tokens)
    }

    /// Just one token.
    pub fn single(secret: &str, scope: Scope, tables: Option<Vec<String>>) -> Self {
        let mut tokens = Self::default();
        tokens.add(secret, Grant { name: String::new(), scope, tables });
        tokens
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the holder of `secret` may do. Without any configured token, anyone may do anything.
    pub fn grant(&self, secret: Option<&[u8]>) -> Option<Arc<Grant>> {
        if self.is_empty() {
            Some(Arc::new(Grant { name: String::new(), scope: Scope::Admin, tables: None }))
        } else {
            self.find(secret?)
        }
    }

    fn add(&mut self, secret: &str, grant: Grant) {
        self.0.push((digest(&SHA256, secret.as_bytes()).as_ref().into(), Arc::new(grant)));
    }

    fn find(&self, secret: &[u8]) -> Option<Arc<Grant>> {
        let offered = digest(&SHA256, secret);
        self.0.iter().find(|(known, _)| known == offered.as_ref()).map(|(_, grant)| grant.clone())
    }
}
