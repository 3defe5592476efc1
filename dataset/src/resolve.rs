//! From command-line arguments to sources.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, IsTerminal},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use chessprint_config::{self as config, misuse};
use walkdir::{DirEntry, WalkDir};

use crate::{
    arrow::DatasetSource,
    encoding::named_encoding,
    read::{NoGames, probe},
    source::{RemoteArgument, RemoteClient, RemoteFile, Sidecars, Source, may_hold_games},
};

impl Source {
    /// The sources that arguments stand for, in order and each once. Local ones are checked to hold games,
    /// and remote ones to exist.
    pub fn resolve(arguments: &[impl AsRef<OsStr>], settings: &config::Sources) -> Result<Vec<Self>> {
        named_encoding(settings)?;
        let mut resolver =
            Resolver { settings, client: RemoteClient::new(settings), sidecars: Sidecars::new(settings) };
        let mut sources = Vec::new();
        let mut seen = HashSet::new();
        for argument in arguments {
            for source in resolver.expand(argument.as_ref())? {
                if seen.insert(source.content_id().to_owned()) {
                    sources.push(source);
                } else {
                    tracing::warn!("{} is given twice, and is read once", source.name());
                }
            }
        }
        Ok(sources)
    }

    /// The content of a file of games, which messages call `name`. It is checked to start with games.
    pub fn from_bytes(name: &str, bytes: Arc<[u8]>, settings: &config::Sources) -> Result<Self> {
        let source = Self::in_memory(name, bytes);
        probe(&source, settings)?;
        Ok(source)
    }
}

struct Resolver<'a> {
    settings: &'a config::Sources,
    client: RemoteClient<'a>,
    /// Those of local folders.
    sidecars: Sidecars,
}

impl Resolver<'_> {
    /// The sources that one argument stands for.
    fn expand(&mut self, argument: &OsStr) -> Result<Vec<Source>> {
        let files = match RemoteArgument::parse(argument, self.settings)? {
            None if argument == "-" => return self.probed(spool_standard_input()?),
            None => return self.expand_path(Path::new(argument)),
            Some(RemoteArgument::Account(account)) => {
                let source = Source::spool(account.to_string(), |output| {
                    self.client.export_account(&account, output)
                })?;
                return self.probed(source);
            }
            Some(RemoteArgument::HubMonths(months)) => self.client.find_hub_files(&months)?,
            Some(RemoteArgument::Urls(urls)) => {
                let files = self.client.find_files(&urls)?;
                if files.iter().any(|file| file.is_manifest_in(&urls[0])) {
                    return open_dataset(Path::new(argument));
                }
                files
            }
        };
        self.remote_sources(files)
    }

    fn remote_sources(&self, files: Vec<RemoteFile>) -> Result<Vec<Source>> {
        let cache = &self.settings.cache;
        let mut cache_folder = None;
        if !cache.is_empty() {
            fs::create_dir_all(cache).with_context(|| format!("cannot write to {cache}"))?;
            cache_folder = Some(Path::new(cache));
        }
        Ok(files.into_iter().map(|file| Source::remote(file, cache_folder)).collect())
    }

    fn expand_path(&mut self, path: &Path) -> Result<Vec<Source>> {
        let metadata = fs::metadata(path).with_context(|| cannot_read(path))?;
        if metadata.is_dir() && DatasetSource::is_in(path) {
            open_dataset(path)
        } else if metadata.is_dir() {
            self.expand_folder(path)
        } else if metadata.is_file() {
            let source = Source::local(path, &mut self.sidecars)?;
            self.probed(source)
        } else {
            self.probed(spool_pipe(path)?)
        }
    }

    /// `source` alone, once it is seen to start with games.
    fn probed(&self, source: Source) -> Result<Vec<Source>> {
        probe(&source, self.settings)?;
        Ok(vec![source])
    }

    /// The files of games anywhere under `folder`, by name. Any other file is skipped, unless a sidecar
    /// lists it.
    fn expand_folder(&mut self, folder: &Path) -> Result<Vec<Source>> {
        let is_wanted =
            |entry: &DirEntry| entry.depth() == 0 || may_hold_games(&entry.file_name().to_string_lossy());
        let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name();
        let mut sources = Vec::new();
        for entry in entries.into_iter().filter_entry(is_wanted) {
            let entry = entry.with_context(|| cannot_read(folder))?;
            if !entry.file_type().is_file() {
                continue;
            }
            let source = Source::local(entry.path(), &mut self.sidecars)?;
            match probe(&source, self.settings) {
                Ok(()) => sources.push(source),
                Err(error) if error.is::<NoGames>() && !source.is_listed() => {
                    tracing::warn!("passing over {}: {}", source.name(), error.root_cause());
                }
                Err(error) => return Err(error),
            }
        }
        if sources.is_empty() {
            bail!("the folder {} holds no file of games", folder.display());
        }
        Ok(sources)
    }
}

fn open_dataset(path: &Path) -> Result<Vec<Source>> {
    Ok(vec![Source::of_dataset(path.display().to_string(), DatasetSource::open(path)?)])
}

fn spool_standard_input() -> Result<Source> {
    if io::stdin().is_terminal() {
        misuse!("`-` reads games from standard input, which is a terminal: pipe a file in");
    }
    Source::spool("standard input".into(), |output| {
        io::copy(&mut io::stdin(), output).context("cannot read -")?;
        Ok(())
    })
}

/// For a named pipe or a device, which can be read only once.
fn spool_pipe(path: &Path) -> Result<Source> {
    Source::spool(path.display().to_string(), |output| {
        let mut pipe = File::open(path).with_context(|| cannot_read(path))?;
        io::copy(&mut pipe, output).with_context(|| cannot_read(path))?;
        Ok(())
    })
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
