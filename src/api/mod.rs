//! The query service: requests in, JSON out.
//!
//! The async runtime only [admits](admission) a request and receives its body. The [work](answers) is done on a thread of
//! its own, whose passes of a network are shared with the other requests in hand.

mod admission;
mod answers;
mod description;
mod error;
mod models;
mod parameters;
mod routes;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chessprint_config::{InputLimits, Settings};
use chessprint_proto::Transport;
use futures_util::FutureExt;
use tokio::{net::TcpListener, task, time};

use self::admission::Queue;
pub use self::models::{ModelPaths, Models};

/// For requests that are just arriving, and for answers that are just leaving.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// What every request sees.
struct Service {
    models: Models,
    /// A request's parameters change its own copy.
    settings: Settings,
    transport: Transport,
    queue: Queue,
}

/// Serves until `stop`, and then finishes the requests that it has taken.
pub async fn serve(
    models: Models,
    mut settings: Settings,
    transport: Transport,
    listener: TcpListener,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let api = &settings.api;
    settings.sources.limits = Some(InputLimits { unpacked_mib: api.max_unpacked_mib, games: api.max_games });
    let queue = Queue::new(api);
    let service = Arc::new(Service { models, settings, transport: transport.clone(), queue });

    let stop = stop.shared();
    let overdue = async {
        stop.clone().await;
        // What is left after that are clients that do not finish a request's head, or do not read their answer.
        time::sleep(SHUTDOWN_GRACE).await;
        service.queue.drained().await;
        time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        served = transport.serve_pages(routes::router(service.clone())?, listener, stop.clone()) => served,
        watched = watch_gallery(&service) => watched,
        () = overdue => Ok(()),
    }
}

async fn watch_gallery(service: &Arc<Service>) -> Result<()> {
    loop {
        time::sleep(Duration::from_secs_f64(service.settings.api.reload_seconds)).await;
        let service = service.clone();
        task::spawn_blocking(move || service.models.refresh_gallery()).await?;
    }
}
