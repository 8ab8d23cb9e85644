//! The `ActivityLog` service.

use std::sync::Arc;
use std::time::Duration;

use clarvis_proto::v1;
use clarvis_proto::v1::activity_log_server::{ActivityLog, ActivityLogServer};
use futures::{StreamExt, stream};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};
use wildmatch::WildMatch;

use super::Reply;
use super::reply::{self, Events};
use crate::activity::{Activity, Filter, Grouping, Page, Record};
use crate::error::{Kind, Result};
use crate::session::Core;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 50_000;
/// The most records in one message of `Follow`, after its first.
const FOLLOW_PAGE: usize = 1000;
/// How many bytes of a tool's JSON make one token, on average.
const BYTES_PER_TOKEN: u64 = 4;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(ActivityLogServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

fn filter(query: &v1::ActivityQuery) -> Filter {
    let given = |text: &String| (!text.is_empty()).then(|| text.clone());
    Filter {
        since: (query.since_seconds > 0).then(|| Duration::from_secs(query.since_seconds)),
        server: given(&query.server),
        tool: given(&query.tool).map(|glob| WildMatch::new(&glob)),
        client: given(&query.client),
        workspace: given(&query.workspace),
        failed: query.failed,
    }
}

fn limit(query: &v1::ActivityQuery) -> Result<usize> {
    match query.limit as usize {
        0 => Ok(DEFAULT_LIMIT),
        limit @ 1..=MAX_LIMIT => Ok(limit),
        _ => Err(Kind::LimitExceeded
            .error("one query returns at most 50,000 activity records")
            .hint("narrow it, or see `clarvis activity stats`")),
    }
}

impl From<Record<'_>> for v1::ActivityRecord {
    fn from(record: Record<'_>) -> Self {
        let labels = record.labels;
        Self {
            id: record.id as u64,
            time_micros: record.time_micros,
            tool: labels.identity(),
            request_bytes: if labels.is_gap() { 0 } else { record.request_bytes as u64 },
            method: labels.method.into(),
            client: labels.client.into(),
            workspace: labels.workspace.into(),
            server: labels.server.into(),
            duration_ms: record.duration_micros as f64 / 1000.0,
            outcome: labels.outcome.into(),
            reason: record.reason.into(),
            result_bytes: record.result_bytes as u64,
            profile: labels.profile.into(),
            token: labels.token.into(),
            arguments: record.arguments.map(Into::into),
            result: record.result.map(Into::into),
        }
    }
}

fn records(activity: &Activity, filter: &Filter, page: Page) -> v1::ActivityRecords {
    v1::ActivityRecords {
        records: page.records.into_iter().map(Into::into).collect(),
        lost: activity.lost(),
        disabled: activity.is_disabled(),
        running: activity.running(filter) as u32,
    }
}

impl Service {
    /// The record, with its limits as the user's settings give them now.
    async fn activity(&self) -> Result<&Arc<Activity>> {
        self.0.reload_user_settings().await?;
        Ok(&self.0.activity)
    }
}

impl ActivityLog for Service {
    type FollowStream = Events<v1::ActivityRecords>;
    type TraceStream = Events<v1::TraceMessage>;

    fn list<'a>(
        self: Arc<Self>,
        request: Request<v1::ActivityQuery>,
    ) -> Reply<'a, v1::ActivityRecords> {
        Box::pin(async move {
            let (activity, filter) = (self.activity().await?, filter(request.get_ref()));
            let page = activity.newest(filter.clone(), limit(request.get_ref())?).await?;
            Ok(Response::new(records(activity, &filter, page)))
        })
    }

    fn follow<'a>(
        self: Arc<Self>,
        request: Request<v1::ActivityQuery>,
    ) -> Reply<'a, Self::FollowStream> {
        Box::pin(async move {
            let (activity, filter) = (self.activity().await?.clone(), filter(request.get_ref()));
            let batches = activity.batches();
            let page = activity.newest(filter.clone(), limit(request.get_ref())?).await?;
            let start = (batches, page.last_id);
            let first = records(&activity, &filter, page);
            let rest = stream::unfold(start, move |(mut batches, last_id)| {
                let (activity, filter) = (activity.clone(), filter.clone());
                async move {
                    batches.changed().await.ok()?;
                    // A read that fails is made up for after the next batch.
                    let page = activity.after(filter.clone(), last_id, FOLLOW_PAGE).await;
                    let page = page.unwrap_or(Page { records: Vec::new(), last_id });
                    if page.records.len() == FOLLOW_PAGE {
                        batches.mark_changed();
                    }
                    let last_id = page.last_id;
                    Some((records(&activity, &filter, page), (batches, last_id)))
                }
            });
            reply::until_stopped(&self.0, stream::iter([first]).chain(rest))
        })
    }

    fn get<'a>(
        self: Arc<Self>,
        request: Request<v1::GetActivityRequest>,
    ) -> Reply<'a, v1::ActivityRecord> {
        Box::pin(async move {
            let id = request.get_ref().id.try_into().unwrap_or(i64::MAX);
            Ok(Response::new(self.activity().await?.get(id).await?.into()))
        })
    }

    fn stats<'a>(
        self: Arc<Self>,
        request: Request<v1::ActivityStatsRequest>,
    ) -> Reply<'a, v1::ActivityStats> {
        Box::pin(async move {
            let by = match request.get_ref().by() {
                v1::ActivityGrouping::Unspecified | v1::ActivityGrouping::Tool => Grouping::Tool,
                v1::ActivityGrouping::Server => Grouping::Server,
                v1::ActivityGrouping::Client => Grouping::Client,
            };
            let filter = filter(&request.into_inner().query.unwrap_or_default());
            let stats = self.activity().await?.stats(filter, by).await?;
            let groups = stats.groups.into_iter().map(|group| v1::ActivityGroup {
                name: group.name,
                calls: group.calls,
                failures: group.failures,
                p50_ms: group.p50_ms,
                p95_ms: group.p95_ms,
                result_tokens: group.result_bytes.div_ceil(BYTES_PER_TOKEN),
            });
            Ok(Response::new(v1::ActivityStats { groups: groups.collect(), lost: stats.lost }))
        })
    }

    fn clear<'a>(
        self: Arc<Self>,
        _: Request<v1::ClearActivityRequest>,
    ) -> Reply<'a, v1::ClearActivityResponse> {
        Box::pin(async move {
            Ok(Response::new(v1::ClearActivityResponse { deleted: self.0.activity.clear().await? }))
        })
    }

    fn trace<'a>(
        self: Arc<Self>,
        request: Request<v1::TraceRequest>,
    ) -> Reply<'a, Self::TraceStream> {
        Box::pin(async move {
            let v1::TraceRequest { session, server } = request.into_inner();
            let log = reply::session(&self.0, session).await?.log(&server).await?;
            reply::until_stopped(&self.0, super::trace::messages(log))
        })
    }
}
