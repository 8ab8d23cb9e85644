//! The `Registry` service.

use std::sync::Arc;

use clarvis_proto::v1::plan_server_request::Source;
use clarvis_proto::v1::registry_server::{self, RegistryServer};
use clarvis_proto::{MAX_GRPC_MESSAGE, v1};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::settings::caller;
use crate::error::{Kind, Result};
use crate::net::NetworkSettings;
use crate::registry::{Listing, Plan, PlanInput, PlanRequest, Registry};
use crate::session::Core;
use crate::work::blocking;

const DEFAULT_LIMIT: usize = 20;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let service = RegistryServer::new(Service(core.clone()));
    routes.add_service(service.max_decoding_message_size(MAX_GRPC_MESSAGE));
}

struct Service(Arc<Core>);

impl registry_server::Registry for Service {
    fn search_registry<'a>(
        self: Arc<Self>,
        request: Request<v1::SearchRegistryRequest>,
    ) -> Reply<'a, v1::RegistryMatches> {
        Box::pin(async move {
            let v1::SearchRegistryRequest { session, words, limit } = request.into_inner();
            let registry = self.registry(session).await?;
            let limit = if limit == 0 { DEFAULT_LIMIT } else { limit as usize };
            let matches = registry.search(&words, limit).await?;
            Ok(Response::new(v1::RegistryMatches {
                registry: registry.address(),
                servers: matches.servers.iter().map(server).collect(),
                has_more: matches.has_more,
            }))
        })
    }

    fn plan_server<'a>(
        self: Arc<Self>,
        request: Request<v1::PlanServerRequest>,
    ) -> Reply<'a, v1::ServerPlan> {
        Box::pin(async move {
            let v1::PlanServerRequest { session, source, method, entry_name, values } =
                request.into_inner();
            let (registry, server_json) = match source {
                Some(Source::ServerJson(json)) => (String::new(), json),
                Some(Source::Name(name)) => {
                    let registry = self.registry(session).await?;
                    (registry.address(), registry.fetch(&name).await?)
                }
                None => Err(Kind::InvalidArgument.error("give a server's name, or a server.json"))?,
            };
            let given = |text: String| Some(text).filter(|text| !text.is_empty());
            let request =
                PlanRequest { method: given(method), entry_name: given(entry_name), values };
            let plan = blocking(move || {
                let listing = Listing::parse(&server_json)?;
                let plan = Plan::of(&listing, &request)?;
                Ok(v1::ServerPlan {
                    server: Some(server(&listing)),
                    registry,
                    server_json,
                    method: plan.method,
                    entry_name: plan.entry_name,
                    inputs: plan.inputs.into_iter().map(input).collect(),
                    entry_json: plan.entry.to_string().into(),
                    summary: plan.summary,
                    cautions: plan.cautions,
                })
            });
            Ok(Response::new(plan.await?))
        })
    }
}

impl Service {
    async fn registry(&self, session: Option<v1::SessionRef>) -> Result<Registry> {
        let caller = caller(&self.0, session).await?;
        let settings = self.0.settings_store.load(&caller.workspace).await?;
        Registry::new(&settings, self.0.clients.get(&NetworkSettings::of(&caller.env)).await?)
    }
}

fn server(listing: &Listing) -> v1::RegistryServer {
    v1::RegistryServer {
        name: listing.name.clone(),
        version: listing.version.clone(),
        description: listing.description.clone(),
        publisher: listing.publisher().to_owned(),
        repository: listing.repository.url.clone().unwrap_or_default(),
        methods: listing.methods(),
        status: listing.status.clone(),
    }
}

fn input(input: PlanInput) -> v1::PlanInput {
    v1::PlanInput {
        key: input.key,
        description: input.description,
        is_missing: input.is_missing,
        secret_name: input.secret_name.unwrap_or_default(),
        default_value: input.default.unwrap_or_default(),
        choices: input.choices,
    }
}
