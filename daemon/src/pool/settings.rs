//! Stops an instance that the settings no longer ask for.

use std::convert::Infallible;
use std::sync::Arc;

use super::context::PoolServices;
use super::group::LeaseGroup;
use super::instance::Instance;
use super::spec::ServerSpec;
use crate::error::{Error, Kind};
use crate::launch::Launch;
use crate::settings::{LaunchStatus, Scope};
use crate::trust::TrustState;

enum Standing {
    Wanted,
    /// Its entry has changed or gone. Calls in flight may finish.
    Outdated,
    /// It may no longer run at all.
    Forbidden(Error),
}

async fn standing(services: &PoolServices, spec: &ServerSpec) -> Standing {
    if spec.is_trial() {
        return Standing::Wanted;
    }
    // Settings that cannot be read at the moment stop nothing.
    let Ok(settings) = services.settings_store.load(&spec.caller.workspace).await else {
        return Standing::Wanted;
    };
    if spec.declared.scope == Scope::Project && settings.trust != TrustState::Approved {
        return Standing::Forbidden(Kind::NeedsTrust.error("its workspace is no longer approved"));
    }
    let Some(declared) = settings.servers.get(&spec.declared.name) else {
        return Standing::Outdated;
    };
    let (old, new) = (&spec.declared.options, &declared.options);
    match &declared.status {
        LaunchStatus::Untrusted(refusal) => Standing::Forbidden(refusal.clone()),
        LaunchStatus::Disabled(_) | LaunchStatus::Invalid(_) => Standing::Outdated,
        _ if (old.shared, old.roots) != (new.shared, new.roots) => Standing::Outdated,
        _ if Arc::ptr_eq(declared, &spec.declared) => Standing::Wanted,
        LaunchStatus::Approved(entry) => {
            match Launch::resolve(entry, &spec.caller, &services.secrets).await {
                Ok(launch) if launch.identity == spec.launch.identity => Standing::Wanted,
                Err(error) if error.kind == Kind::NeedsTrust => Standing::Forbidden(error),
                Err(error) if matches!(error.kind, Kind::TimedOut | Kind::LimitExceeded) => {
                    Standing::Wanted
                }
                _ => Standing::Outdated,
            }
        }
    }
}

async fn is_wanted_by_a_member(group: &LeaseGroup) -> bool {
    for spec in group.specs() {
        if matches!(standing(&group.context.services, &spec).await, Standing::Wanted) {
            return true;
        }
    }
    false
}

/// Ends the instance when an edit or a withdrawn approval leaves nobody who wants it.
pub async fn follow(group: &LeaseGroup, instance: &Instance) -> Infallible {
    let services = &group.context.services;
    let mut settings = services.settings_store.watch(&instance.spec.caller.workspace);
    loop {
        match standing(services, &instance.spec).await {
            Standing::Wanted => {}
            _ if is_wanted_by_a_member(group).await => {}
            Standing::Outdated => instance.drain(),
            Standing::Forbidden(reason) => instance.stop(reason),
        }
        settings.changed().await;
    }
}
