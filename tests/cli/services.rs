//! Whom the services let in, and what they let them ask.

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
    support::{Sandbox, wait_until},
};

#[test]
fn strangers_other_datasets_and_second_coordinators_are_refused() {
    let sandbox = Sandbox::for_cluster();
    sandbox.json("ingest dumps --until 2022-02 --out other");
    let _coordinator = sandbox
        .start(&format!("serve coordinator {JOB} --out run --listen 127.0.0.1:0 --rendezvous address"));
    wait_until(|| sandbox.path("address").exists());
    assert_eq!(sandbox.path("run/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.fails("serve worker --rendezvous address", 2, &["a token is needed"]);
    for flags in ["--token-file token", "--insecure"] {
        sandbox.fails(
            &format!("serve worker --device cpu --rendezvous address {flags}"),
            2,
            &["token is missing or wrong"],
        );
    }
    sandbox.fails(&format!("train {JOB} --out run"), 1, &["another process"]);
    sandbox.assert_exits(
        &mut sandbox.start("serve ingest --data other --rendezvous address --token-file run/token"),
        2,
    );
    let (log, token) = (sandbox.log(), String::from_utf8(sandbox.read("run/token")).unwrap());
    assert!(log.contains("another dataset") && !log.contains(&token), "{log}");
}

#[test]
fn with_tls_only_those_who_trust_the_certificate_get_through() {
    let sandbox = Sandbox::for_cluster();
    let flags = ["ours", "theirs"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["chessprint".into()]).unwrap();
        sandbox.write(&format!("{name}.pem"), made.cert.pem());
        sandbox.write(&format!("{name}.key"), made.signing_key.serialize_pem());
        format!("--set services.tls_certificate={name}.pem --set services.tls_authority={name}.pem --set services.tls_key={name}.key")
    });
    let (coordinator, ingest) =
        (sandbox.coordinator(&format!("--workers 2 {}", flags[0])), sandbox.ingest(&flags[0]));
    wait_until(|| sandbox.path("address").exists());
    let stranger =
        "serve worker --device cpu --rendezvous address --token-file token --set services.patience_seconds=0";
    sandbox.fails(stranger, 1, &["no coordinator"]);
    sandbox.fails(&format!("{stranger} {}", flags[1]), 1, &["certificate"]);
    sandbox.fails(&format!("{stranger} --set services.tls_key=ours.key"), 2, &["TLS needs all of"]);
    sandbox.assert_ends_well([sandbox.worker(&flags[0]), sandbox.worker(&flags[0]), coordinator, ingest]);
}

#[tokio::test]
async fn any_grpc_client_finds_health_reflection_and_bounds() {
    let sandbox = Sandbox::for_cluster();
    let _services = (sandbox.coordinator("--insecure"), sandbox.ingest("--insecure"));
    sandbox.wait_for_log("listens on", 2);
    let channel = async |service: &str| {
        let log = sandbox.log();
        let address =
            log.lines().find_map(|line| line.split_once(&format!("{service} listens on "))).unwrap().1;
        Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap()
    };
    let (coordinator, ingest) = (channel("coordinator").await, channel("service").await);
    for (channel, name) in [(&coordinator, "chessprint.v1.Coordinator"), (&ingest, "chessprint.v1.Ingest")] {
        let health =
            HealthClient::new(channel.clone()).check(HealthCheckRequest { service: name.into() }).await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
        let list = ServerReflectionRequest {
            message_request: Some(MessageRequest::ListServices(String::new())),
            host: String::new(),
        };
        let answers = ServerReflectionClient::new(channel.clone())
            .server_reflection_info(tokio_stream::once(list))
            .await;
        assert!(format!("{:?}", answers.unwrap().into_inner().message().await).contains(name));
    }

    let (mut coordinator, mut request) =
        (CoordinatorClient::new(coordinator), Request::new(v1::PlanRequest::default()));
    request.metadata_mut().insert("chessprint-version", "0.0.1".parse().unwrap());
    let refusal = coordinator.get_plan(request).await.unwrap_err();
    assert!(refusal.message().contains(VERSION) && refusal.message().contains("0.0.1"));
    assert_eq!(coordinator.get_plan(v1::PlanRequest::default()).await.unwrap_err().code(), Code::Aborted);
    let pick = |player, ordinal| v1::Pick { player, ordinal, place: f32::NAN, game: 0 };
    for (picks, code) in [
        (vec![pick(u32::MAX, 0)], Code::OutOfRange),
        (vec![pick(0, u32::MAX)], Code::OutOfRange),
        (vec![pick(0, 0); 1025], Code::InvalidArgument),
    ] {
        let shard = tokio_stream::once(v1::Shard { picks, window: u32::MAX, clocks: 99, cut: 99 });
        let answer = async {
            IngestClient::new(ingest.clone()).stream_windows(shard).await?.into_inner().message().await
        };
        assert_eq!(answer.await.unwrap_err().code(), code);
    }
}
