use std::{
    fmt,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};

use crate::{
    file::{self, AtomicFile},
    s3::Bucket,
};
use chessprint_config::Usage;

/// A file or folder, on disk or on S3. Every call blocks, and names the place if it fails.
#[derive(Clone)]
pub struct Location(Where);

#[derive(Clone)]
enum Where {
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
        let key = object_store::path::Path::parse(prefix).ok().filter(|_| !bucket.is_empty());
        let key = key.ok_or_else(|| Usage(format!("s3://{url} is not of the form s3://BUCKET/PREFIX")))?;
        Ok(Self(Where::S3(Bucket::new(bucket)?.into(), key)))
    }

    /// A path, whatever it looks like.
    pub fn on_disk(path: &Path) -> Self {
        Self(Where::Disk(path.into()))
    }

    /// Its path, if it is on disk.
    pub fn path(&self) -> Option<&Path> {
        if let Where::Disk(path) = &self.0 { Some(path) } else { None }
    }

    /// What [`parse`](Self::parse) takes to find it from any working directory.
    pub fn absolute(&self) -> Result<PathBuf> {
        Ok(self.path().map_or_else(|| Ok(self.to_string().into()), std::path::absolute)?)
    }

    /// What is inside it under `name`.
    pub fn join(&self, name: &str) -> Self {
        Self(match &self.0 {
            Where::Disk(path) => Where::Disk(path.join(name)),
            Where::S3(bucket, key) => Where::S3(bucket.clone(), key.parts().chain([name.into()]).collect()),
        })
    }

    /// Whether there is a file here.
    pub fn exists(&self) -> Result<bool> {
        match &self.0 {
            Where::Disk(path) => Ok(path.is_file()),
            Where::S3(bucket, key) => bucket.exists(key).with_context(|| self.cannot("read")),
        }
    }

    /// Returns once there is a file here, which another job is to write.
    pub fn wait(&self) -> Result<()> {
        if !self.exists()? {
            tracing::info!("waiting for {self}");
        }
        while !self.exists()? {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        Ok(())
    }

    /// The names in it; none if it is not there.
    pub fn list(&self) -> Result<Vec<String>> {
        match &self.0 {
            Where::Disk(path) => match fs::read_dir(path) {
                Ok(entries) => {
                    Ok(entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect())
                }
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
                Err(error) => Err(error.into()),
            },
            Where::S3(bucket, key) => bucket.list(key),
        }
        .with_context(|| self.cannot("read"))
    }

    /// The whole file.
    pub fn read(&self) -> Result<Vec<u8>> {
        match &self.0 {
            Where::Disk(path) => file::read(path),
            Where::S3(bucket, key) => {
                let mut bytes = Vec::new();
                bucket.get(key, &mut bytes).with_context(|| self.cannot("read"))?;
                Ok(bytes)
            }
        }
    }

    /// Replaces the file in one step, making its folder if need be.
    pub fn write(&self, mut bytes: &[u8]) -> Result<()> {
        match &self.0 {
            Where::Disk(path) => make_parent(path).and_then(|()| file::write(path, bytes)),
            Where::S3(bucket, key) => bucket.put(key, &mut bytes).with_context(|| self.cannot("write")),
        }
    }

    /// Writes the file unless it is there. Of any number who try at once, one gets `true`.
    pub fn write_new(&self, bytes: &[u8]) -> Result<bool> {
        match &self.0 {
            Where::Disk(path) => make_parent(path).and_then(|()| match File::create_new(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                created => Ok(created?.write_all(bytes).map(|()| true)?),
            }),
            Where::S3(bucket, key) => bucket.put_new(key, bytes),
        }
        .with_context(|| self.cannot("write"))
    }

    /// Removes the file if it is there.
    pub fn remove(&self) -> Result<()> {
        match &self.0 {
            Where::Disk(path) => file::remove(path),
            Where::S3(bucket, key) => bucket.remove(key).with_context(|| self.cannot("remove")),
        }
    }

    /// Copies the file to `path`, in bounded memory.
    pub fn download(&self, path: &Path) -> Result<()> {
        make_parent(path)?;
        let mut copy = AtomicFile::create(path)?;
        match &self.0 {
            Where::Disk(own) => File::open(own)
                .and_then(|mut own| std::io::copy(&mut own, &mut copy))
                .map(drop)
                .map_err(Into::into),
            Where::S3(bucket, key) => bucket.get(key, &mut copy),
        }
        .with_context(|| self.cannot("copy"))?;
        copy.commit_unsynced()
    }

    /// Replaces the file with a copy of `path`, in bounded memory.
    pub fn upload(&self, path: &Path) -> Result<()> {
        match &self.0 {
            Where::Disk(own) => Self::on_disk(path).download(own),
            Where::S3(bucket, key) => {
                bucket.put(key, &mut File::open(path)?).with_context(|| self.cannot("write"))
            }
        }
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} {self}")
    }
}

fn make_parent(path: &Path) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .with_context(|| format!("cannot write {}", path.display()))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Where::Disk(path) => path.display().fmt(f),
            Where::S3(bucket, key) => write!(f, "s3://{}/{key}", bucket.name),
        }
    }
}
