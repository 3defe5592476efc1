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
    argument::{Account, RemoteArgument},
    client::RemoteClient,
    download,
    remote_file::RemoteFile,
    sidecar::{CHECKSUMS, COUNTS},
};

const READ_BUFFER_BYTES: usize = 1 << 20;

/// Downloads whose sizes have been checked against the free space.
pub struct Fetch<'a> {
    client: RemoteClient<'a>,
    /// By the name that each gets in the folder.
    files: BTreeMap<String, RemoteFile>,
    accounts: Vec<Account>,
    folder: PathBuf,
    _claim: Claim,
}

/// A file that is complete in the folder.
pub struct FetchedFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// Whether the server lists a SHA-256 for it, which it then has.
    pub is_verified: bool,
}

impl<'a> Fetch<'a> {
    /// Finds the files, logs their size, and checks that `folder` has room for them.
    pub fn plan(
        arguments: &[impl AsRef<OsStr>],
        settings: &'a config::Sources,
        folder: &Path,
    ) -> Result<Self> {
        let mut client = RemoteClient::new(settings);
        let mut files = BTreeMap::new();
        let mut accounts = Vec::new();
        for argument in arguments {
            let argument = argument.as_ref();
            let found = match RemoteArgument::parse(argument, settings)? {
                Some(RemoteArgument::Urls(urls)) => client.find_files(&urls)?,
                Some(RemoteArgument::HubMonths(months)) => client.find_hub_files(&months)?,
                Some(RemoteArgument::Account(account)) => {
                    accounts.push(account);
                    continue;
                }
                None => misuse!(
                    "{} is not a URL or a lichess:, hf: or chesscom: source, so there is nothing to fetch",
                    argument.display()
                ),
            };
            for file in found {
                insert_by_name(&mut files, file)?;
            }
        }
        let claim = folder::claim(folder, Kind::Downloads)?;
        let fetch = Self { client, files, accounts, folder: folder.into(), _claim: claim };
        fetch.check_free_space()?;
        Ok(fetch)
    }

    /// Downloads what is missing, and calls `report` for each file once it is complete.
    pub fn run(mut self, mut report: impl FnMut(FetchedFile) -> Result<()>) -> Result<()> {
        self.write_sidecar(COUNTS, |name, remote| Some(format!("{name} {}", remote.sidecar.games?)))?;
        let progress = Progress::new("fetch", Unit::Bytes, 0, self.total_bytes());
        for (name, remote) in &self.files {
            report(fetch_file(remote, self.folder.join(name), &progress)?)?;
        }
        drop(progress);
        // With these a later reader can tell a wrong count from a damaged file.
        self.write_sidecar(CHECKSUMS, |name, remote| {
            Some(format!("{}  {name}", remote.sidecar.sha256.as_ref()?))
        })?;
        for account in &self.accounts {
            let path = self.folder.join(format!(
                "{}_{}.ndjson",
                account.site.prefix(),
                account.name.to_ascii_lowercase()
            ));
            let mut output = AtomicFile::create(&path)?;
            self.client.export_account(account, &mut output)?;
            output.commit()?;
            report(FetchedFile { bytes: file_size(&path).unwrap_or(0), path, is_verified: false })?;
        }
        Ok(())
    }

    fn check_free_space(&self) -> Result<()> {
        let folder = self.folder.display();
        let missing = self.missing_bytes();
        let free = fs4::available_space(&self.folder)
            .with_context(|| format!("cannot find the free space in {folder}"))?;
        if missing > free {
            bail!(
                "{} more must be downloaded, and {folder} has {} free: choose another --out",
                bytes(missing),
                bytes(free)
            );
        }
        if !self.files.is_empty() {
            let total = self.total_bytes();
            tracing::info!(
                "{} in all, {} still to download, {} free",
                bytes(total),
                bytes(missing),
                bytes(free)
            );
        }
        Ok(())
    }

    /// The size of the files whose sizes are known.
    fn total_bytes(&self) -> u64 {
        self.files.values().filter_map(|remote| remote.size).fold(0, u64::saturating_add)
    }

    /// How much of that is not yet in the folder.
    fn missing_bytes(&self) -> u64 {
        let mut missing: u64 = 0;
        for (name, remote) in &self.files {
            let Some(size) = remote.size else { continue };
            let path = self.folder.join(name);
            let saved = file_size(&path).or_else(|| file_size(&download::partial_path(remote, &path)));
            missing = missing.saturating_add(size.saturating_sub(saved.unwrap_or(0)));
        }
        missing
    }

    /// Puts the line that `line_of` gives for each file into one of the folder's sidecars. Lines about other files are
    /// kept.
    fn write_sidecar(
        &self,
        sidecar: &str,
        line_of: impl Fn(&str, &RemoteFile) -> Option<String>,
    ) -> Result<()> {
        let path = self.folder.join(sidecar);
        let old_text = fs::read_to_string(&path).unwrap_or_default();
        let mut text = String::new();
        for line in old_text.lines() {
            if !line.split_whitespace().any(|word| self.files.contains_key(word)) {
                text.push_str(line);
                text.push('\n');
            }
        }
        for (name, remote) in &self.files {
            if let Some(line) = line_of(name, remote) {
                text.push_str(&line);
                text.push('\n');
            }
        }
        if text != old_text {
            file::write(&path, text.as_bytes())?;
        }
        Ok(())
    }
}

/// Adds `file` under its local name, unless another URL has that name.
fn insert_by_name(files: &mut BTreeMap<String, RemoteFile>, file: RemoteFile) -> Result<()> {
    let name = file.local_name();
    if let Some(other) = files.get(&name)
        && other.url != file.url
    {
        misuse!(
            "{} and {} would have the same name: fetch them into different folders",
            file.name(),
            other.name()
        );
    }
    files.insert(name, file);
    Ok(())
}

/// Downloads `remote` to `path`, unless it is there already.
fn fetch_file(remote: &RemoteFile, path: PathBuf, progress: &Progress) -> Result<FetchedFile> {
    download::remove_outdated_partials(remote, &path)?;
    if is_complete(remote, &path)? {
        progress.add(remote.size.unwrap_or(0));
    } else {
        file::remove(&path)?;
        let input = download::read_and_save(remote, &path)?;
        drain(input, |bytes| progress.add(bytes))
            .with_context(|| format!("cannot fetch {}", remote.name()))?;
    }
    Ok(FetchedFile {
        bytes: file_size(&path).unwrap_or(0),
        path,
        is_verified: remote.sidecar.sha256.is_some(),
    })
}

/// Whether the file at `path` has the size of `remote`, and its SHA-256 if one is listed.
fn is_complete(remote: &RemoteFile, path: &Path) -> Result<bool> {
    if remote.size.is_none() || file_size(path) != remote.size {
        return Ok(false);
    }
    if remote.sidecar.sha256.is_none() {
        return Ok(true);
    }
    let input = remote.sidecar.verify(File::open(path)?);
    Ok(drain(input, |_| ()).is_ok())
}

fn file_size(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.len())
}

/// Reads `input` to its end, and tells `on_read` the number of bytes in each read.
fn drain(mut input: Box<dyn Read>, on_read: impl Fn(u64)) -> io::Result<()> {
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        let length = input.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        on_read(length as u64);
    }
}
