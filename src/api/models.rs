//! What is served. The networks are loaded once, and the gallery again whenever it changes.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock},
};

use anyhow::Result;
use axum::http::StatusCode;
use chessprint_analysis::{
    batcher::Batcher,
    outcome::{CurveQuery, ForecastCurve},
    style::{self, UnreadableFile},
};
use chessprint_config::Usage;
use chessprint_models::ModelContext;
use chessprint_store::Location;
use chessprint_telemetry::{counted, metrics};
use tracing::{Dispatch, dispatcher};

use super::error::ApiError;
use crate::{Gallery, MoveModel, MovePrediction, Options, OutcomeModel, loaded::PreparedGame};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct ModelPaths {
    /// A folder that `enroll` wrote, for identify, verify and similar; a change to it is taken up while serving
    #[arg(long, value_name = "GALLERY")]
    gallery: Option<PathBuf>,
    /// A folder that `train moves` or `mimic` wrote, or a network such as Maia or Maia-3
    #[arg(long, value_name = "RUN|NET")]
    moves: Option<PathBuf>,
    /// A folder that `train outcome` wrote
    #[arg(long, value_name = "RUN")]
    outcome: Option<PathBuf>,
}

pub struct Models {
    gallery: Option<WatchedGallery>,
    moves: Option<ServedMoves>,
    outcome: Option<ServedOutcome>,
}

pub struct ServedMoves {
    /// It knows no gallery.
    pub model: MoveModel,
    pub batcher: Batcher<PreparedGame, Vec<MovePrediction>>,
}

pub struct ServedOutcome {
    pub model: OutcomeModel,
    pub batcher: Batcher<CurveQuery, ForecastCurve>,
}

/// The gallery as it was at one moment. A request keeps the one that it began with.
pub struct Snapshot {
    pub gallery: Gallery,
    /// The move model with its players, or why they do not fit. `None` if no move model is served.
    pub personal_moves: Option<Result<MoveModel, String>>,
    /// The content of `gallery.json`, read before the rest.
    manifest: Vec<u8>,
}

struct WatchedGallery {
    path: PathBuf,
    manifest: Location,
    context: ModelContext,
    current: RwLock<Arc<Snapshot>>,
    /// Why the last attempt to load it failed. One thread at a time loads it, under this lock.
    last_failure: Mutex<Option<String>>,
    /// The process's, since a request's thread has none.
    logger: Dispatch,
}

impl Models {
    pub fn load(paths: &ModelPaths, options: &Options) -> Result<Self> {
        let mut models = Self { gallery: None, moves: None, outcome: None };
        if let Some(path) = &paths.moves {
            models.moves = Some(ServedMoves {
                model: MoveModel::open(path, None, options)?,
                batcher: Batcher::default(),
            });
        }
        if let Some(path) = &paths.outcome {
            models.outcome = Some(ServedOutcome {
                model: OutcomeModel::open(path, options)?,
                batcher: Batcher::default(),
            });
        }
        if let Some(path) = &paths.gallery {
            let context = options.context(&options.settings()?.runtime)?;
            let manifest = style::Gallery::manifest_in(&style::Gallery::find(path)?);
            let first = Snapshot::load(path, manifest.read()?, context, models.moves.as_ref())?;
            models.gallery = Some(WatchedGallery {
                path: path.clone(),
                manifest,
                context,
                current: Arc::new(first).into(),
                last_failure: Mutex::default(),
                logger: dispatcher::get_default(Dispatch::clone),
            });
        }
        Ok(models)
    }

    pub fn moves(&self) -> Result<&ServedMoves, ApiError> {
        self.moves.as_ref().ok_or_else(|| not_served("--moves"))
    }

    pub fn outcome(&self) -> Result<&ServedOutcome, ApiError> {
        self.outcome.as_ref().ok_or_else(|| not_served("--outcome"))
    }

    /// Asks the gallery. If a file has gone because the gallery has just changed, it asks the new one.
    pub fn with_gallery<T>(&self, ask: impl Fn(&Snapshot) -> Result<T>) -> Result<T> {
        let watched = self.gallery.as_ref().ok_or_else(|| not_served("--gallery"))?;
        let mut snapshot = watched.current();
        loop {
            let answer = ask(&snapshot);
            if !answer.as_ref().is_err_and(|error| error.is::<UnreadableFile>()) {
                return answer;
            }
            self.refresh_gallery();
            let newer = watched.current();
            if Arc::ptr_eq(&newer, &snapshot) {
                return answer;
            }
            snapshot = newer;
        }
    }

    /// Loads the gallery again if it has changed. Meanwhile, and if that fails, the earlier one is served.
    pub fn refresh_gallery(&self) {
        let Some(watched) = &self.gallery else { return };
        let mut last_failure = watched.last_failure.lock().unwrap_or_else(PoisonError::into_inner);
        dispatcher::with_default(&watched.logger, || {
            let failure = watched.reload(self.moves.as_ref()).err().map(|error| format!("{error:#}"));
            metrics::GALLERY_STALE.set(failure.is_some().into());
            if let Some(cause) = &failure
                && failure != *last_failure
            {
                tracing::warn!("the gallery is served as it was, until it can be read again: {cause}");
            }
            *last_failure = failure;
        });
    }
}

fn not_served(flag: &str) -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, format!("this service was started without {flag}"))
}

impl WatchedGallery {
    fn current(&self) -> Arc<Snapshot> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn reload(&self, moves: Option<&ServedMoves>) -> Result<()> {
        // Holding this one keeps its memory from being freed under the lock.
        let earlier = self.current();
        let mut manifest = self.manifest.read()?;
        while manifest != earlier.manifest {
            match Snapshot::load(&self.path, manifest.clone(), self.context, moves) {
                Ok(snapshot) => {
                    *self.current.write().unwrap_or_else(PoisonError::into_inner) = snapshot.into();
                    break;
                }
                // Its files may have been removed by yet another change.
                Err(error) => {
                    let latest = self.manifest.read()?;
                    if latest == manifest {
                        return Err(error);
                    }
                    manifest = latest;
                }
            }
        }
        Ok(())
    }
}

impl Snapshot {
    fn load(
        path: &Path,
        manifest: Vec<u8>,
        context: ModelContext,
        moves: Option<&ServedMoves>,
    ) -> Result<Self> {
        let gallery = Gallery::for_serving(path, context)?;
        let personal_moves = match moves.map(|moves| moves.model.with_gallery(&gallery.stored)) {
            None => None,
            Some(Ok(model)) => Some(Ok(model)),
            Some(Err(error)) => {
                let Usage(cause) = error.downcast()?;
                tracing::warn!("moves are predicted for nobody in particular: {cause}");
                Some(Err(cause))
            }
        };
        metrics::GALLERY_PLAYERS.set(gallery.player_count() as f64);
        tracing::info!("{} has {}", gallery.stored.folder(), counted(gallery.player_count(), "player"));
        Ok(Self { gallery, personal_moves, manifest })
    }
}
