//! gRPC's own services: health and reflection.

use std::sync::Arc;

use tonic::service::RoutesBuilder;
use tonic_health::ServingStatus;
use tonic_reflection::server::Builder;

use crate::session::Core;

pub fn register(routes: &mut RoutesBuilder, core: &Arc<Core>) {
    let (health, service) = tonic_health::server::health_reporter();
    routes.add_service(service);
    let work = core.work.clone();
    tokio::spawn(async move {
        work.draining().await;
        health.set_service_status("", ServingStatus::NotServing).await;
    });

    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(clarvis_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let compiled = "the descriptors were compiled into the program";
    routes.add_service(reflection().build_v1().expect(compiled));
    // Python's reflection client, among others, knows only this one.
    routes.add_service(reflection().build_v1alpha().expect(compiled));
}
