//! From command-line arguments to sources.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, IsTerminal, Read, Write},
    path::Path,
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result, bail};
use chessprint_config::{self as config, misuse};
use chessprint_store::file;
use walkdir::{DirEntry, WalkDir};

use super::{
    Origin, Source,
    lists::{self, Listed, Lists},
    remote::{Network, Wanted},
};
use crate::read::{NoGames, probe};

struct Resolver<'a> {
    settings: &'a config::Sources,
    network: Network<'a>,
    lists: Lists,
}

impl Source {
    /// The sources that arguments stand for, in order and each once. Local ones are seen to hold games,
    /// and remote ones to exist.
    pub fn resolve(arguments: &[impl AsRef<OsStr>], settings: &config::Sources) -> Result<Vec<Self>> {
        let mut resolver =
            Resolver { settings, network: Network::new(settings), lists: Lists::new(settings) };
        let (mut sources, mut seen) = (Vec::new(), HashSet::new());
        for argument in arguments {
            for source in resolver.expand(argument.as_ref())? {
                if seen.insert(source.version.clone()) {
                    sources.push(source);
                } else {
                    tracing::warn!("{} is given twice, and is read once", source.name);
                }
            }
        }
        Ok(sources)
    }
}

impl Resolver<'_> {
    fn expand(&mut self, argument: &OsStr) -> Result<Vec<Source>> {
        let path = Path::new(argument);
        let cannot_read = || format!("cannot read {}", path.display());
        let copy = |input: &mut dyn Read, output: &mut dyn Write| {
            io::copy(input, output).map(drop).with_context(cannot_read)
        };
        let source = match Wanted::parse(argument, self.settings)? {
            Some(Wanted::Files(urls)) => return self.remote(&urls),
            Some(Wanted::Account(name)) => {
                spool(format!("lichess:@{name}"), |output| self.network.account(&name, output))?
            }
            None if argument == "-" && io::stdin().is_terminal() => {
                misuse!("`-` reads games from standard input, which is a terminal: pipe a file in")
            }
            None if argument == "-" => {
                spool("standard input".into(), |output| copy(&mut io::stdin(), output))?
            }
            None => match fs::metadata(path).with_context(cannot_read)?.file_type() {
                kind if kind.is_dir() => return self.folder(path),
                kind if kind.is_file() => self.file(path)?,
                _ => spool(path.display().to_string(), |output| {
                    copy(&mut File::open(path).with_context(cannot_read)?, output)
                })?,
            },
        };
        probe(&source)?;
        Ok(vec![source])
    }

    fn remote(&mut self, urls: &[String]) -> Result<Vec<Source>> {
        let cache = Some(Path::new(&self.settings.cache)).filter(|_| !self.settings.cache.is_empty());
        cache
            .map_or(Ok(()), fs::create_dir_all)
            .with_context(|| format!("cannot write to {}", self.settings.cache))?;
        let files = self.network.files(urls)?.into_iter().map(|(file, listed)| {
            let cached = cache.map(|folder| {
                folder.join(format!("{}-{}", file::checksum(file.version().as_bytes()), file.file_name()))
            });
            Source {
                name: file.name(),
                version: file.version(),
                size: file.size,
                listed,
                origin: Origin::Remote(file, cached),
            }
        });
        Ok(files.collect())
    }

    fn folder(&mut self, folder: &Path) -> Result<Vec<Source>> {
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0 || lists::may_hold_games(&entry.file_name().to_string_lossy())
        };
        let mut sources = Vec::new();
        for entry in
            WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
            if entry.file_type().is_file() {
                let source = self.file(entry.path())?;
                match probe(&source) {
                    Ok(()) => sources.push(source),
                    Err(error) if error.is::<NoGames>() && source.listed.is_empty() => {
                        tracing::warn!("passing over {}: {}", source.name, error.root_cause());
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if sources.is_empty() {
            bail!("the folder {} holds no file of games", folder.display());
        }
        Ok(sources)
    }

    fn file(&mut self, path: &Path) -> Result<Source> {
        let name = path.display().to_string();
        let described = fs::canonicalize(path).and_then(|real| Ok((fs::metadata(&real)?, real)));
        let (metadata, real) = described.with_context(|| format!("cannot read {name}"))?;
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let (folder, file_name) =
            (path.parent().unwrap_or(path), path.file_name().unwrap_or_default().to_string_lossy());
        let open = |list: &str| Ok(File::open(folder.join(list)).ok().map(|file| Box::new(file) as _));
        Ok(Source {
            name,
            version: format!("{real:?} {} {modified:?}", metadata.len()),
            size: Some(metadata.len()),
            listed: self.lists.look_up(&folder.to_string_lossy(), &file_name, open)?,
            origin: Origin::File(path.into()),
        })
    }
}

/// Saves what `fill` writes, since a source may be read twice.
fn spool(name: String, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Source> {
    let mut spool =
        file::Checksummed::new(tempfile::NamedTempFile::new().context("cannot make a temporary file")?);
    fill(&mut spool)?;
    let (spool, version) = spool.finish();
    let size = Some(spool.as_file().metadata()?.len());
    Ok(Source {
        name,
        version,
        size,
        listed: Listed::default(),
        origin: Origin::Spool(spool.into_temp_path().into()),
    })
}
