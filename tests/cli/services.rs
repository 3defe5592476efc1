//! The services' authentication, TLS and validation of requests.

use std::os::unix::fs::PermissionsExt;

use chessprint_proto::{
    VERSION,
    v1::{self, coordinator_client::CoordinatorClient, ingest_client::IngestClient},
};
use tonic::{Code, Request, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::{
    cluster::JOB,
    support::{FAILURE, Sandbox, USAGE_ERROR, assert_contains, assert_lacks},
};

#[test]
fn strangers_other_datasets_and_second_coordinators_are_refused() {
    let sandbox = Sandbox::for_cluster();
    sandbox.json("ingest dumps --until 2022-02 --out other");
    let _coordinator = sandbox
        .start(&format!("serve coordinator {JOB} --out run --listen 127.0.0.1:0 --rendezvous address"));
    sandbox.wait_for_address();
    assert_eq!(sandbox.path("run/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.fails("serve worker --rendezvous address", USAGE_ERROR, &["a token is needed"]);
    for flags in ["--token-file token", "--insecure"] {
        sandbox.fails(
            &format!("serve worker --device cpu --rendezvous address {flags}"),
            USAGE_ERROR,
            &["token is missing or wrong"],
        );
    }
    sandbox.fails(&format!("train {JOB} --out run"), FAILURE, &["another process"]);

    let mut ingest = sandbox.start("serve ingest --data other --rendezvous address --token-file run/token");
    sandbox.assert_exits(&mut ingest, USAGE_ERROR);
    let log = sandbox.log();
    assert_contains(&log, "another dataset");
    assert_lacks(&log, &sandbox.read_text("run/token"));
}

/// Writes a self-signed certificate and its key, and returns the flags that use it and trust it.
pub fn tls_flags(sandbox: &Sandbox, name: &str) -> String {
    let generated = rcgen::generate_simple_self_signed(["chessprint".into()]).unwrap();
    sandbox.write(&format!("{name}.pem"), generated.cert.pem());
    sandbox.write(&format!("{name}.key"), generated.signing_key.serialize_pem());
    format!(
        "--set services.tls_certificate={name}.pem --set services.tls_authority={name}.pem \
         --set services.tls_key={name}.key"
    )
}

#[test]
fn with_tls_only_those_who_trust_the_certificate_get_through() {
    let sandbox = Sandbox::for_cluster();
    let ours = tls_flags(&sandbox, "ours");
    let theirs = tls_flags(&sandbox, "theirs");
    let coordinator = sandbox.start_coordinator(&format!("--workers 2 {ours}"));
    let ingest = sandbox.start_ingest(&ours);
    sandbox.wait_for_address();
    let stranger =
        "serve worker --device cpu --rendezvous address --token-file token --set services.patience_seconds=0";
    sandbox.fails(stranger, FAILURE, &["no coordinator"]);
    sandbox.fails(&format!("{stranger} {theirs}"), FAILURE, &["certificate"]);
    sandbox.fails(&format!("{stranger} --set services.tls_key=ours.key"), USAGE_ERROR, &["TLS needs all of"]);
    sandbox.assert_ends_well([sandbox.start_worker(&ours), sandbox.start_worker(&ours), coordinator, ingest]);
}

#[tokio::test]
async fn any_grpc_client_finds_health_reflection_and_bounds() {
    let sandbox = Sandbox::for_cluster();
    let _coordinator = sandbox.start_coordinator("--insecure");
    let _ingest = sandbox.start_ingest("--insecure");
    sandbox.wait_for_log("listens on", 2);
    let coordinator = connect(&sandbox, "coordinator").await;
    let ingest = connect(&sandbox, "service").await;
    assert_healthy_and_listed(&coordinator, "chessprint.v1.Coordinator").await;
    assert_healthy_and_listed(&ingest, "chessprint.v1.Ingest").await;
    assert_bad_plan_requests_are_refused(coordinator).await;
    assert_bad_shards_are_refused(ingest).await;
}

/// Connects to the address that follows "`name` listens on" in the log.
async fn connect(sandbox: &Sandbox, name: &str) -> Channel {
    let log = sandbox.log();
    let (_, address) = log.lines().find_map(|line| line.split_once(&format!("{name} listens on "))).unwrap();
    Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
}

/// Asks gRPC's standard health and reflection services about `service`.
async fn assert_healthy_and_listed(channel: &Channel, service: &str) {
    let request = HealthCheckRequest { service: service.into() };
    let health = HealthClient::new(channel.clone()).check(request).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);

    let request = ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        host: String::new(),
    };
    let mut client = ServerReflectionClient::new(channel.clone());
    let response = client.server_reflection_info(tokio_stream::once(request)).await.unwrap();
    let listing = response.into_inner().message().await;
    assert_contains(&format!("{listing:?}"), service);
}

/// A request from another version of chessprint, and an empty one.
async fn assert_bad_plan_requests_are_refused(channel: Channel) {
    let mut client = CoordinatorClient::new(channel);
    let mut request = Request::new(v1::PlanRequest::default());
    request.metadata_mut().insert("chessprint-version", "0.0.1".parse().unwrap());
    let refusal = client.get_plan(request).await.unwrap_err();
    assert_contains(refusal.message(), VERSION);
    assert_contains(refusal.message(), "0.0.1");

    let refusal = client.get_plan(v1::PlanRequest::default()).await.unwrap_err();
    assert_eq!(refusal.code(), Code::Aborted);
}

/// A player and a game that do not exist, and more games than a shard may have.
async fn assert_bad_shards_are_refused(channel: Channel) {
    let pick = |player, ordinal| v1::Pick { player, ordinal, place: f32::NAN, game: 0 };
    for (picks, code) in [
        (vec![pick(u32::MAX, 0)], Code::OutOfRange),
        (vec![pick(0, u32::MAX)], Code::OutOfRange),
        (vec![pick(0, 0); 1025], Code::InvalidArgument),
    ] {
        let shard = v1::Shard { picks, window: u32::MAX, clocks: 99, cut: 99, wants_rows: true };
        let mut client = IngestClient::new(channel.clone());
        // The refusal may come with the response's headers, or in place of its first message.
        let refusal = match client.stream_windows(tokio_stream::once(shard)).await {
            Ok(response) => response.into_inner().message().await.unwrap_err(),
            Err(status) => status,
        };
        assert_eq!(refusal.code(), code);
    }
}
