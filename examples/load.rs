//! Loads a service with simulated workers that compute nothing. benches/cluster.py runs it.
//!
//!     load ingest ADDRESS PLAYERS GAMES     the `thesis` preset's batches for eight GPUs, for ten seconds
//!     load coordinator ADDRESS WORKERS      a step every 100 ms from each worker, until it is killed

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use chessprint_config::Settings;
use chessprint_proto::{
    Connection, MAX_MESSAGE, Transport,
    v1::{self, Activity, Phase, coordinator_client::CoordinatorClient, ingest_client::IngestClient},
};
use chessprint_store::Seed;
use futures_util::future::try_join_all;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

const GPUS: u64 = 8;
/// In one GPU's part of a step.
const SHARDS_PER_REQUEST: usize = 15;
const GAMES_PER_SHARD: usize = 30;
const MOVES_PER_WINDOW: u32 = 32;
const INGEST_DURATION: Duration = Duration::from_secs(10);
const STEP_INTERVAL: Duration = Duration::from_millis(100);

/// What the ingest service's dataset holds at least.
#[derive(Clone, Copy)]
struct DatasetSize {
    players: u64,
    games_per_player: u64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let transport = Transport::new(&Settings::defaults()?.services, None)?;
    let arguments: Vec<_> = std::env::args().collect();
    match &arguments[1..] {
        [service, address, players, games] if service == "ingest" => {
            let dataset = DatasetSize { players: players.parse()?, games_per_player: games.parse()? };
            println!("{:.0}", windows_per_second(&transport, address, dataset).await?);
        }
        [service, address, workers] if service == "coordinator" => {
            let workers: u32 = workers.parse()?;
            try_join_all((0..workers).map(|_| simulate_worker(&transport, address))).await?;
        }
        _ => bail!("usage: load ingest ADDRESS PLAYERS GAMES | load coordinator ADDRESS WORKERS"),
    }
    Ok(())
}

/// The ingest service's throughput, with one reader for each GPU.
async fn windows_per_second(transport: &Transport, address: &str, dataset: DatasetSize) -> Result<f64> {
    let began = Instant::now();
    let readers = (0..GPUS).map(|gpu| read_windows(transport, address, Seed(gpu), dataset));
    let windows: usize = try_join_all(readers).await?.iter().sum();
    Ok(windows as f64 / began.elapsed().as_secs_f64())
}

/// Asks for random games until the time is up, and returns how many windows came.
async fn read_windows(
    transport: &Transport,
    address: &str,
    seed: Seed,
    dataset: DatasetSize,
) -> Result<usize> {
    let mut client = IngestClient::new(transport.connect(address)?).max_decoding_message_size(MAX_MESSAGE);
    let began = Instant::now();
    let mut windows = 0;
    while began.elapsed() < INGEST_DURATION {
        let shards: Vec<_> = (0..SHARDS_PER_REQUEST)
            .map(|shard| random_shard(seed, windows + shard * GAMES_PER_SHARD, dataset))
            .collect();
        let mut answers = client.stream_windows(tokio_stream::iter(shards)).await?.into_inner();
        while let Some(answer) = answers.message().await? {
            windows += answer.lengths.len();
        }
    }
    Ok(windows)
}

/// A reader's games are numbered, and each number gives its own random game. These start at `first_game`.
fn random_shard(seed: Seed, first_game: usize, dataset: DatasetSize) -> v1::Shard {
    let games = first_game..first_game + GAMES_PER_SHARD;
    v1::Shard {
        picks: games.map(|game| random_pick(seed.at(game as u64), dataset)).collect(),
        cut: v1::Cut::OwnMoves.into(),
        window: MOVES_PER_WINDOW,
        clocks: v1::Clocks::AsRecorded.into(),
        wants_rows: false,
    }
}

fn random_pick(seed: Seed, dataset: DatasetSize) -> v1::Pick {
    let draw_below = |label, limit: u64| seed.of(label).0 % limit;
    v1::Pick {
        player: draw_below("player", dataset.players) as u32,
        ordinal: draw_below("game", dataset.games_per_player) as u32,
        place: draw_below("place", 100) as f32 / 100.0,
        game: 0,
    }
}

/// Makes every call to the coordinator that a worker does, short of uploading.
async fn simulate_worker(transport: &Transport, address: &str) -> Result<()> {
    let mut client = CoordinatorClient::new(transport.connect(address)?);
    let (outgoing, statuses) = mpsc::channel(1);
    let introduction =
        v1::Introduction { name: "simulated".into(), address: ":1".into(), ..Default::default() };
    outgoing.send(v1::WorkerStatus { introduction: Some(introduction), ..Default::default() }).await?;
    let mut views = client.attend(ReceiverStream::new(statuses)).await?.into_inner();
    let mut view = views.message().await?.context("the coordinator has gone")?;
    let own_id = view.welcome.take().unwrap_or_default().you;

    let mut state = v1::State::default();
    let mut clock = tokio::time::interval(STEP_INTERVAL);
    loop {
        tokio::select! {
            next = views.message() => view = next?.context("the coordinator has gone")?,
            _ = clock.tick() => {}
        }
        let generation = view.generation;
        let mut status =
            v1::WorkerStatus { generation, activity: Activity::Halted.into(), ..Default::default() };
        if view.phase() == Phase::Training
            && let Some(rank) = view.team.iter().position(|member| member.id == own_id)
        {
            let steps_taken = if state.generation == generation { state.step } else { view.step };
            state = v1::State { step: steps_taken + 1, generation };
            if gets_plan(&mut client, state, rank).await {
                status.set_activity(Activity::Working);
                status.records.push(v1::StepReport { step: state.step, ..Default::default() });
            }
        }
        outgoing.send(status).await?;
    }
}

/// Asks for one shard of the step that leads to `state`, and says whether the coordinator gave it.
async fn gets_plan(client: &mut CoordinatorClient<Connection>, state: v1::State, rank: usize) -> bool {
    let request = v1::PlanRequest {
        generation: state.generation,
        step: state.step,
        first_shard: rank as u32,
        shards: 1,
        ..Default::default()
    };
    client.get_plan(request).await.is_ok()
}
