//! Downloading without reading, for clusters whose nodes are offline.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use chessprint_config::{self as config, misuse};
use chessprint_store::{
    file::{self, AtomicFile},
    folder::{self, Claim, Kind},
};
use chessprint_telemetry::{Progress, Unit, bytes};

use super::{
    lists::{COUNTS, Listed},
    remote::{Network, RemoteFile, Wanted},
};

/// Downloads that have been sized up and are known to fit.
pub struct Fetch<'a> {
    network: Network<'a>,
    /// By the name that each gets.
    files: BTreeMap<String, (RemoteFile, Listed)>,
    accounts: Vec<String>,
    folder: PathBuf,
    _claim: Claim,
}

/// A file that is whole in the folder.
pub struct Fetched {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// Whether the server lists a SHA-256 for it, which it then has.
    pub is_verified: bool,
}

fn size_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.len())
}

impl<'a> Fetch<'a> {
    /// Finds the files, logs their size, and checks that `folder` has room for them.
    pub fn plan(
        arguments: &[impl AsRef<OsStr>],
        settings: &'a config::Sources,
        folder: &Path,
    ) -> Result<Self> {
        let (mut network, mut files, mut accounts) = (Network::new(settings), BTreeMap::new(), Vec::new());
        for argument in arguments.iter().map(AsRef::as_ref) {
            match Wanted::parse(argument, settings)? {
                None => misuse!(
                    "{} is not a URL or a lichess: source, so there is nothing to fetch",
                    argument.display()
                ),
                Some(Wanted::Account(name)) => accounts.push(name),
                Some(Wanted::Files(urls)) => {
                    for (file, listed) in network.files(&urls)? {
                        let (name, url) = (file.name(), file.url.clone());
                        if let Some((other, _)) = files
                            .insert(file.file_name(), (file, listed))
                            .filter(|(other, _)| other.url != url)
                        {
                            misuse!(
                                "{name} and {} would have the same name: fetch them into different folders",
                                other.name()
                            );
                        }
                    }
                }
            }
        }
        let fetch = Self {
            network,
            files,
            accounts,
            folder: folder.into(),
            _claim: folder::claim(folder, Kind::Downloads)?,
        };
        let (total, needed) = (fetch.total(), fetch.needed());
        let free = fs4::available_space(folder)
            .with_context(|| format!("cannot find the free space in {}", folder.display()))?;
        if needed > free {
            bail!(
                "{} more must be downloaded, and {} has {} free: choose another --out",
                bytes(needed),
                folder.display(),
                bytes(free)
            );
        }
        if !fetch.files.is_empty() {
            tracing::info!(
                "{} in all, {} still to download, {} free",
                bytes(total),
                bytes(needed),
                bytes(free)
            );
        }
        Ok(fetch)
    }

    fn total(&self) -> u64 {
        self.files.values().filter_map(|(file, _)| file.size).fold(0, u64::saturating_add)
    }

    fn needed(&self) -> u64 {
        let missing = |(name, (file, _)): (&String, &(RemoteFile, Listed))| {
            let path = self.folder.join(name);
            Some(
                file.size?
                    .saturating_sub(size_of(&path).or_else(|| size_of(&file.unfinished(&path))).unwrap_or(0)),
            )
        };
        self.files.iter().filter_map(missing).fold(0, u64::saturating_add)
    }

    /// Downloads what is missing, and calls `report` for each file as it is found whole.
    pub fn run(mut self, mut report: impl FnMut(Fetched) -> Result<()>) -> Result<()> {
        self.write_counts()?;
        let progress = Progress::new("fetch", Unit::Bytes, 0, self.total());
        for (name, (file, listed)) in &self.files {
            let path = self.folder.join(name);
            let is_whole = file.size.is_some()
                && size_of(&path) == file.size
                && (listed.sha256.is_none() || drain(listed.verifying(File::open(&path)?), |_| ()).is_ok());
            if is_whole {
                progress.add(file.size.unwrap_or(0));
            } else {
                file::remove(&path)?;
                let download = file.saving_to(&path, listed)?;
                drain(download, |bytes| progress.add(bytes))
                    .with_context(|| format!("cannot fetch {}", file.name()))?;
            }
            report(Fetched {
                bytes: size_of(&path).unwrap_or(0),
                path,
                is_verified: listed.sha256.is_some(),
            })?;
        }
        drop(progress);
        for name in &self.accounts {
            let path = self.folder.join(format!("lichess_{}.ndjson", name.to_ascii_lowercase()));
            let mut output = AtomicFile::create(&path)?;
            self.network.account(name, &mut output)?;
            output.commit()?;
            report(Fetched { bytes: size_of(&path).unwrap_or(0), path, is_verified: false })?;
        }
        Ok(())
    }

    /// The counts go along, since checking them costs a later reader nothing.
    fn write_counts(&self) -> Result<()> {
        let path = self.folder.join(COUNTS);
        let earlier = fs::read_to_string(&path).unwrap_or_default();
        let kept = earlier
            .lines()
            .filter(|line| line.split(' ').next().is_some_and(|name| !self.files.contains_key(name)));
        let listed =
            self.files.iter().filter_map(|(name, (_, listed))| Some(format!("{name} {}\n", listed.games?)));
        let text: String = kept.map(|line| format!("{line}\n")).chain(listed).collect();
        if text == earlier { Ok(()) } else { file::write(&path, text.as_bytes()) }
    }
}

fn drain(mut input: Box<dyn Read>, advance: impl Fn(u64)) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 20];
    while let length @ 1.. = input.read(&mut buffer)? {
        advance(length as u64);
    }
    Ok(())
}
