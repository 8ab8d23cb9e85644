//! The `Doctor` service.

use std::sync::Arc;

use clarvis_proto::v1;
use clarvis_proto::v1::doctor_server::{Doctor, DoctorServer};
use tonic::service::RoutesBuilder;
use tonic::{Request, Response};

use super::Reply;
use super::reply;
use crate::doctor::{self, Finding, Verdict};
use crate::session::Core;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    routes.add_service(DoctorServer::new(Service(core.clone())));
}

struct Service(Arc<Core>);

impl Doctor for Service {
    fn diagnose<'a>(
        self: Arc<Self>,
        request: Request<v1::DiagnoseRequest>,
    ) -> Reply<'a, v1::Diagnosis> {
        Box::pin(async move {
            let _busy = self.0.work.begin()?;
            let session = reply::session(&self.0, request.into_inner().session).await?;
            let findings = doctor::diagnose(&session).await.into_iter().map(finding).collect();
            Ok(Response::new(v1::Diagnosis { findings }))
        })
    }
}

fn finding(Finding { topic, verdict }: Finding) -> v1::Finding {
    let (severity, problem) = match verdict {
        Verdict::Fine(message) => (v1::Severity::Ok, v1::Problem { message, ..Default::default() }),
        Verdict::Warning(error) => (v1::Severity::Warning, error.into()),
        Verdict::Error(error) => (v1::Severity::Error, error.into()),
    };
    v1::Finding { topic: topic.to_owned(), severity: severity.into(), problem: Some(problem) }
}
