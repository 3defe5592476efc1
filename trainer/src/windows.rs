//! Asking an ingest service for the windows of some shards.

use std::time::Duration;

use chessprint_games::{Header, Turn, Windows};
use chessprint_proto::{
    Connection,
    v1::{self, ingest_client::IngestClient},
    within,
};
use tonic::{Code, Status};

/// Asking the same service for the same games again would get the same answer.
pub const REFUSALS: [Code; 4] =
    [Code::DataLoss, Code::FailedPrecondition, Code::InvalidArgument, Code::OutOfRange];

/// The windows of each shard, from the dataset with this fingerprint. Each answer must come within `deadline`.
pub async fn fetch_windows(
    client: &mut IngestClient<Connection>,
    shards: &[v1::Shard],
    fingerprint: &str,
    deadline: Duration,
) -> Result<Vec<Windows>, Status> {
    let call = client.stream_windows(tokio_stream::iter(shards.to_vec()));
    let mut answers = within(deadline, call).await?.into_inner();
    let mut fetched = Vec::new();
    for shard in shards {
        let answer = within(deadline, answers.message()).await?;
        let answer = answer.ok_or_else(|| Status::unavailable("it stopped short"))?;
        if answer.fingerprint != fingerprint {
            return Err(Status::failed_precondition("it serves another dataset"));
        }
        let Some(windows) = decode_windows(answer, shard) else {
            return Err(Status::data_loss("it did not send the windows that were asked for"));
        };
        fetched.push(windows);
    }
    // Reading to the end closes the stream cleanly, where dropping it would reset it.
    within(deadline, answers.message()).await?;
    Ok(fetched)
}

/// `None` if the answer is malformed, or does not match the shard that was asked for.
fn decode_windows(answer: v1::Windows, shard: &v1::Shard) -> Option<Windows> {
    let v1::Windows { turns, lengths, headers, .. } = answer;
    let header_count = if shard.cut() == v1::Cut::OwnMoves && !shard.wants_rows { 0 } else { lengths.len() };
    let sizes_match = turns.len().is_multiple_of(size_of::<Turn>())
        && lengths.len() == shard.picks.len()
        && headers.len() == header_count * size_of::<Header>();
    if !sizes_match {
        return None;
    }
    let windows = Windows::from_parts(bytemuck::pod_collect_to_vec(&turns), lengths)?;
    windows.with_headers(bytemuck::pod_collect_to_vec(&headers))
}
