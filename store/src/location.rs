use std::{
    fmt,
    fs::{self, File},
    io::{self, Cursor, ErrorKind, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use chessprint_config::misuse;

use crate::{
    disk::{self, AtomicFile},
    s3::{Bucket, Unavailable},
};

/// How often [`Location::wait`] looks for its file.
const POLL_PERIOD: Duration = Duration::from_secs(2);

/// A file or folder, on disk or on S3. Every call blocks, and names the location if it fails.
#[derive(Clone)]
pub struct Location(Storage);

#[derive(Clone)]
enum Storage {
    Disk(PathBuf),
    S3(Arc<Bucket>, object_store::path::Path),
}

impl Location {
    /// A path, or `s3://BUCKET/PREFIX`.
    pub fn parse(path: &Path) -> Result<Self> {
        let Some(url) = path.to_str().and_then(|text| text.strip_prefix("s3://")) else {
            return Ok(Self::on_disk(path));
        };
        let (bucket, prefix) = url.split_once('/').unwrap_or((url, ""));
        let key = match object_store::path::Path::parse(prefix) {
            Ok(key) if !bucket.is_empty() => key,
            _ => misuse!("s3://{url} is not of the form s3://BUCKET/PREFIX"),
        };
        Ok(Self(Storage::S3(Bucket::new(bucket)?.into(), key)))
    }

    /// A path, whatever it looks like.
    pub fn on_disk(path: &Path) -> Self {
        Self(Storage::Disk(path.into()))
    }

    /// Its path, if it is on disk.
    pub fn path(&self) -> Option<&Path> {
        match &self.0 {
            Storage::Disk(path) => Some(path),
            Storage::S3(..) => None,
        }
    }

    /// What [`parse`](Self::parse) takes to find it from any working directory.
    pub fn absolute(&self) -> Result<PathBuf> {
        match &self.0 {
            Storage::Disk(path) => Ok(std::path::absolute(path)?),
            Storage::S3(..) => Ok(self.to_string().into()),
        }
    }

    /// What is inside it under `name`.
    pub fn join(&self, name: &str) -> Self {
        Self(match &self.0 {
            Storage::Disk(path) => Storage::Disk(path.join(name)),
            Storage::S3(bucket, key) => {
                Storage::S3(bucket.clone(), key.parts().chain([name.into()]).collect())
            }
        })
    }

    /// Whether there is a file here.
    pub fn exists(&self) -> Result<bool> {
        match &self.0 {
            Storage::Disk(path) => Ok(path.is_file()),
            Storage::S3(bucket, key) => bucket.exists(key).with_context(|| self.cannot("read")),
        }
    }

    /// Returns once there is a file here, which another job is to write.
    pub fn wait(&self) -> Result<()> {
        self.wait_until(|| self.exists())
    }

    /// Returns once the file `is_ready`. It waits through an outage of the store, however long.
    pub fn wait_until(&self, is_ready: impl Fn() -> Result<bool>) -> Result<()> {
        let mut has_logged = false;
        loop {
            match is_ready() {
                Ok(true) => return Ok(()),
                Err(error) if !error.is::<Unavailable>() => return Err(error),
                _ if has_logged => {}
                Ok(false) => tracing::info!("waiting for {self}"),
                Err(error) => tracing::warn!("waiting for {self}: {}", error.root_cause()),
            }
            has_logged = true;
            std::thread::sleep(POLL_PERIOD);
        }
    }

    /// The names in it; none if it is not there.
    pub fn list(&self) -> Result<Vec<String>> {
        let names = match &self.0 {
            Storage::Disk(path) => list_folder(path),
            Storage::S3(bucket, key) => bucket.list(key),
        };
        names.with_context(|| self.cannot("read"))
    }

    /// The whole file.
    pub fn read(&self) -> Result<Vec<u8>> {
        match &self.0 {
            Storage::Disk(path) => disk::read(path),
            Storage::S3(bucket, key) => {
                let mut bytes = Vec::new();
                bucket.get(key, &mut bytes).with_context(|| self.cannot("read"))?;
                Ok(bytes)
            }
        }
    }

    /// The file's first `length` bytes, or all that it has.
    pub fn read_start(&self, length: u64) -> Result<Vec<u8>> {
        let bytes = match &self.0 {
            Storage::Disk(path) => read_start(path, length),
            Storage::S3(bucket, key) => bucket.get_start(key, length),
        };
        bytes.with_context(|| self.cannot("read"))
    }

    /// Replaces the file in one step, making its folder if need be.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match &self.0 {
            Storage::Disk(path) => {
                make_parent(path)?;
                disk::write(path, bytes)
            }
            Storage::S3(bucket, key) => {
                bucket.put(key, Cursor::new(bytes)).with_context(|| self.cannot("write"))
            }
        }
    }

    /// Writes the file unless it is there. Of any number who try at once, one gets `true`.
    pub fn write_new(&self, bytes: &[u8]) -> Result<bool> {
        let is_new = match &self.0 {
            Storage::Disk(path) => create_new(path, bytes),
            Storage::S3(bucket, key) => bucket.put_new(key, bytes),
        };
        is_new.with_context(|| self.cannot("write"))
    }

    /// Removes the file if it is there.
    pub fn remove(&self) -> Result<()> {
        match &self.0 {
            Storage::Disk(path) => disk::remove(path),
            Storage::S3(bucket, key) => bucket.remove(key).with_context(|| self.cannot("remove")),
        }
    }

    /// Removes the folder and all that is in it, and returns whether it was there.
    pub fn remove_all(&self) -> Result<bool> {
        let removed = match &self.0 {
            Storage::Disk(path) if !path.exists() => Ok(false),
            Storage::Disk(path) => fs::remove_dir_all(path).map(|()| true).map_err(Into::into),
            Storage::S3(bucket, key) => bucket.remove_all(key),
        };
        removed.with_context(|| self.cannot("remove"))
    }

    /// Copies the file to `path`, in bounded memory.
    pub fn download(&self, path: &Path) -> Result<()> {
        make_parent(path)?;
        let mut copy = AtomicFile::create(path)?;
        let copied = match &self.0 {
            Storage::Disk(source) => copy_file(source, &mut copy),
            Storage::S3(bucket, key) => bucket.get(key, &mut copy),
        };
        copied.with_context(|| self.cannot("copy"))?;
        copy.commit_unsynced()
    }

    /// Replaces the file with a copy of `path`, in bounded memory.
    pub fn upload(&self, path: &Path) -> Result<()> {
        match &self.0 {
            Storage::Disk(target) => Self::on_disk(path).download(target),
            Storage::S3(bucket, key) => {
                bucket.put(key, File::open(path)?).with_context(|| self.cannot("write"))
            }
        }
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} {self}")
    }
}

fn make_parent(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The names in a folder; none if it is not there.
fn list_folder(path: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(path) {
        Ok(entries) => entries,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(error.into()),
    };
    Ok(entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect())
}

fn read_start(path: &Path, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Creates a file that holds `bytes`, or returns `false` if it exists.
fn create_new(path: &Path, bytes: &[u8]) -> Result<bool> {
    make_parent(path)?;
    let mut file = match File::create_new(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    file.write_all(bytes)?;
    Ok(true)
}

fn copy_file(source: &Path, target: &mut AtomicFile) -> Result<()> {
    io::copy(&mut File::open(source)?, target)?;
    Ok(())
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Storage::Disk(path) => path.display().fmt(f),
            Storage::S3(bucket, key) => write!(f, "s3://{}/{key}", bucket.name),
        }
    }
}
