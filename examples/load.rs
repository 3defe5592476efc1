//! Loads a service with simulated workers that compute nothing. benches/cluster.py runs it.
//!
//!     load ingest ADDRESS PLAYERS GAMES     the thesis's batches for eight GPUs, for ten seconds
//!     load coordinator ADDRESS WORKERS      a step every 100 ms each, until ended

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use chessprint_config::Settings;
use chessprint_proto::{
    MAX_MESSAGE, Transport,
    v1::{self, Activity, Phase, coordinator_client::CoordinatorClient, ingest_client::IngestClient},
};
use chessprint_store::Seed;
use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (transport, words) =
        (Transport::new(&Settings::defaults()?.services, None)?, std::env::args().collect::<Vec<_>>());
    match &words[1..] {
        [what, address, players, games] if what == "ingest" => {
            let (began, sizes) = (Instant::now(), [players.parse()?, games.parse()?]);
            let windows: usize = try_join_all((0..8).map(|gpu| read(&transport, address, Seed(gpu), sizes)))
                .await?
                .iter()
                .sum();
            println!("{:.0}", windows as f64 / began.elapsed().as_secs_f64());
        }
        [what, address, workers] if what == "coordinator" => {
            try_join_all((0..workers.parse()?).map(|_: u32| attend(&transport, address))).await?;
        }
        _ => bail!("usage: load ingest ADDRESS PLAYERS GAMES | load coordinator ADDRESS WORKERS"),
    }
    Ok(())
}

/// Returns how many windows came.
async fn read(transport: &Transport, address: &str, seed: Seed, [players, games]: [u64; 2]) -> Result<usize> {
    let mut client = IngestClient::new(transport.connect(address)?).max_decoding_message_size(MAX_MESSAGE);
    let (began, mut windows) = (Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(10) {
        let pick = |at: usize| {
            let draw = |purpose| seed.at((windows + at) as u64).of(purpose).0;
            let (player, ordinal) = ((draw("player") % players) as u32, (draw("game") % games) as u32);
            v1::Pick { player, ordinal, place: (draw("place") % 100) as f32 / 100.0, game: 0 }
        };
        let shard = |index: usize| v1::Shard {
            picks: (30 * index..30 * index + 30).map(pick).collect(),
            cut: v1::Cut::OwnMoves.into(),
            window: 32,
            clocks: 0,
        };
        let mut answers = client
            .stream_windows(tokio_stream::iter((0..15).map(shard).collect::<Vec<_>>()))
            .await?
            .into_inner();
        while let Some(answer) = answers.message().await? {
            windows += answer.lengths.len();
        }
    }
    Ok(windows)
}

/// Makes every call to the coordinator that a worker does, short of uploading.
async fn attend(transport: &Transport, address: &str) -> Result<()> {
    let (mut client, (out, statuses)) =
        (CoordinatorClient::new(transport.connect(address)?), mpsc::channel(1));
    let introduction =
        v1::Introduction { name: "simulated".into(), address: ":1".into(), ..Default::default() };
    out.send(v1::WorkerStatus { introduction: Some(introduction), ..Default::default() }).await?;
    let mut views = client.attend(ReceiverStream::new(statuses)).await?.into_inner();
    let mut view = views.message().await?.context("the coordinator has gone")?;
    let (you, mut state) = (view.welcome.take().unwrap_or_default().you, v1::State::default());
    let mut clock = tokio::time::interval(Duration::from_millis(100));
    loop {
        tokio::select! {
            next = views.message() => view = next?.context("the coordinator has gone")?,
            _ = clock.tick() => {}
        }
        let (generation, rank) = (view.generation, view.team.iter().position(|member| member.id == you));
        let mut status =
            v1::WorkerStatus { generation, activity: Activity::Halted.into(), ..Default::default() };
        if let (Phase::Training, Some(rank)) = (view.phase(), rank) {
            state = v1::State {
                step: 1 + if state.generation == generation { state.step } else { view.step },
                generation,
            };
            let request = v1::PlanRequest {
                generation,
                step: state.step,
                first_shard: rank as u32,
                shards: 1,
                ..Default::default()
            };
            if client.get_plan(request).await.is_ok() {
                status.set_activity(Activity::Working);
                status.records.push(v1::StepReport { step: state.step, ..Default::default() });
            }
        }
        out.send(status).await?;
    }
}
