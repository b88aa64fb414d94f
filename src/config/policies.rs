//! The error policy of each source, view and sink.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use weir_ingest::{Action, Policy};

use super::{ConfigFile, Sections};
use crate::Result;

/// The keys of a view that its policy follows from.
#[derive(Deserialize)]
pub(super) struct ViewPolicy {
    on_error: Option<Policy>,
    fallback: Option<IgnoredAny>,
}

impl ConfigFile {
    pub(super) fn policies(&self) -> Result<BTreeMap<String, Policy>> {
        let Sections { sources, views, sinks, .. } = &self.sections;
        let sources = sources.iter().map(|(name, it)| ("source", name, &it.on_error, it.fallback.is_some()));
        let views = views.iter().map(|(name, it)| ("view", name, &it.on_error, it.fallback.is_some()));
        let sinks = sinks.iter().map(|(name, it)| ("sink", name, &it.on_error, it.fallback.is_some()));
        let check = |(kind, name, stated, has_fallback): (&str, &String, &Option<Policy>, bool)| {
            let mut policy = stated.clone().unwrap_or_default();
            let refuse = |reason: String| Err(format!("{kind} `{name}`: {reason}").into());
            match (
                *policy.then.get_or_insert(if has_fallback { Action::Failover } else { Action::Retry }),
                &policy.script,
            ) {
                (Action::Skip, _) if kind == "source" => {
                    refuse("it has nothing to skip: its bad records always go to `rejects`".into())
                }
                (Action::Failover, _) if !has_fallback => refuse("to fail over, it needs a `fallback`".into()),
                (then, None) if has_fallback && then != Action::Failover => {
                    refuse("its `on_error` never fails over to its `fallback`".into())
                }
                (_, Some(script)) if let Err(error) = crate::commands::script::check(&self.base.join(script)) => {
                    refuse(error.to_string())
                }
                _ => Ok((format!("{kind}s.{name}"), policy)),
            }
        };
        sources.chain(views).chain(sinks).map(check).collect()
    }
}
