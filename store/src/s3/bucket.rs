//! Blocking calls to one bucket.

use std::{
    io::{self, Read, Seek, Write},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use object_store::{
    ClientConfigKey, GetOptions, GetRange, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, WriteMultipart,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    path::Path,
};
use tokio::runtime::Runtime;

use super::retry::{PATIENCE, Retries};

/// A larger file is sent in parts of this many bytes.
const PART_BYTES: usize = 16 << 20;
/// This bounds the memory of an upload.
const MAX_PARTS_IN_FLIGHT: usize = 4;
/// A request is tried again after this much silence.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// A server is silent while it receives, so a body of more than this many bytes...
const SMALL_BODY_BYTES: usize = 1 << 20;
/// ...gets this long instead.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How often one part is sent again before its whole file is.
const PART_RETRIES: usize = 3;

/// It is never dropped, since tokio panics if a runtime is dropped inside another.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build());

/// One bucket. Each call blocks, and waits out an outage of up to [`PATIENCE`].
pub struct Bucket {
    pub name: String,
    store: AmazonS3,
    /// For large bodies.
    uploader: AmazonS3,
    retries: Retries,
    runtime: &'static Runtime,
}

impl Bucket {
    pub fn new(name: &str) -> Result<Self> {
        Self::with_limits(name, super::builder(name)?, READ_TIMEOUT, PATIENCE)
    }

    fn with_limits(
        name: &str,
        builder: AmazonS3Builder,
        read_timeout: Duration,
        patience: Duration,
    ) -> Result<Self> {
        let cannot_set_up = || format!("cannot set up a client for s3://{name}");
        Ok(Self {
            name: name.into(),
            store: client(builder.clone(), read_timeout, 0).with_context(cannot_set_up)?,
            uploader: client(builder, UPLOAD_TIMEOUT, PART_RETRIES).with_context(cannot_set_up)?,
            retries: Retries::new(format!("s3://{name}"), patience),
            runtime: RUNTIME.as_ref().map_err(|error| anyhow!("{error}")).with_context(cannot_set_up)?,
        })
    }

    fn call<T>(&self, mut request: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        self.retries.run(|| self.runtime.block_on(request()))
    }

    pub fn exists(&self, key: &Path) -> Result<bool> {
        self.call(async || match self.store.head(key).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        })
    }

    /// The object's first `length` bytes, or all that it has.
    pub fn get_start(&self, key: &Path, length: u64) -> Result<Vec<u8>> {
        self.call(async || Ok(self.store.get_range(key, 0..length).await?.into()))
    }

    /// Streams the object into `target`. After a break it goes on from there, unless the object has changed.
    pub fn get(&self, key: &Path, target: &mut dyn Write) -> Result<()> {
        let mut received = 0;
        let mut options = GetOptions::default();
        self.call(async || {
            let object = self.store.get_opts(key, options.clone()).await?;
            let version = object.meta.e_tag.clone();
            let mut chunks = object.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                target.write_all(&chunk)?;
                received += chunk.len() as u64;
                options.range = Some(GetRange::Offset(received));
                options.if_match.clone_from(&version);
            }
            Ok(())
        })
    }

    /// The object appears whole or not at all.
    pub fn put(&self, key: &Path, mut source: impl Read + Seek) -> Result<()> {
        self.call(async || {
            source.rewind()?;
            let first_part = read_part(&mut source)?;
            if first_part.len() == PART_BYTES {
                return self.put_in_parts(key, first_part, &mut source).await;
            }
            let store = if first_part.len() <= SMALL_BODY_BYTES { &self.store } else { &self.uploader };
            store.put(key, first_part.into()).await?;
            Ok(())
        })
    }

    async fn put_in_parts(&self, key: &Path, mut part: Vec<u8>, rest: &mut dyn Read) -> Result<()> {
        let upload = self.uploader.put_multipart(key).await?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART_BYTES);
        while !part.is_empty() {
            if let Err(error) = upload.wait_for_capacity(MAX_PARTS_IN_FLIGHT).await {
                // The store would keep the parts that it has.
                let _ = upload.abort().await;
                return Err(error.into());
            }
            let next_part = read_part(rest)?;
            upload.put(part.into());
            part = next_part;
        }
        upload.finish().await?;
        Ok(())
    }

    /// Creates the object, or returns `false` if it exists.
    pub fn put_new(&self, key: &Path, bytes: &[u8]) -> Result<bool> {
        let mut attempts = 0;
        self.call(async || {
            attempts += 1;
            match self.store.put_opts(key, bytes.to_vec().into(), PutMode::Create.into()).await {
                Ok(_) => Ok(true),
                // An earlier attempt may have created it, and only its answer been lost.
                Err(object_store::Error::AlreadyExists { .. }) => {
                    Ok(attempts > 1 && self.store.get(key).await?.bytes().await? == bytes)
                }
                Err(error) => Err(error.into()),
            }
        })
    }

    /// Removes the object if it exists.
    pub fn remove(&self, key: &Path) -> Result<()> {
        self.call(async || match self.store.delete(key).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }

    /// The names of the objects and folders directly under `prefix`.
    pub fn list(&self, prefix: &Path) -> Result<Vec<String>> {
        let found = self.call(async || Ok(self.store.list_with_delimiter(Some(prefix)).await?))?;
        let paths = found.objects.into_iter().map(|object| object.location).chain(found.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }

    /// Returns whether there was anything under `prefix`.
    pub fn remove_all(&self, prefix: &Path) -> Result<bool> {
        let found = self.call(async || Ok(self.store.list_with_delimiter(Some(prefix)).await?))?;
        for object in &found.objects {
            self.remove(&object.location)?;
        }
        for inner in &found.common_prefixes {
            self.remove_all(inner)?;
        }
        Ok(!found.objects.is_empty() || !found.common_prefixes.is_empty())
    }
}

fn client(builder: AmazonS3Builder, read_timeout: Duration, max_retries: usize) -> Result<AmazonS3> {
    let read_timeout = format!("{}ms", read_timeout.as_millis());
    let builder = builder
        // A large file takes as long as it takes, so only silence may time out.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "30d")
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), read_timeout)
        .with_retry(RetryConfig { max_retries, ..RetryConfig::default() });
    Ok(builder.build()?)
}

/// The next [`PART_BYTES`] of `source`, or as many as are left.
fn read_part(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    source.take(PART_BYTES as u64).read_to_end(&mut part)?;
    Ok(part)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Cursor},
        net::{TcpListener, TcpStream},
        sync::mpsc,
        thread,
    };

    use super::*;
    use crate::s3::{Unavailable, prepare_tls};

    const SILENCE: &str = "";
    const BUSY: &str = "503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
    const DENIED: &str = "403 Forbidden\r\nContent-Length: 0\r\n\r\n";
    const STORED: &str = "200 OK\r\nETag: \"1\"\r\nContent-Length: 0\r\n\r\n";
    const TAKEN: &str = "412 Precondition Failed\r\nContent-Length: 0\r\n\r\n";
    const WHOLE: &str = "200 OK\r\nETag: \"1\"\r\nContent-Length: 6\r\n\r\nabcdef";
    const CUT_SHORT: &str = "200 OK\r\nETag: \"1\"\r\nContent-Length: 6\r\n\r\nabcd";
    const THE_REST: &str = "206 Partial Content\r\nContent-Range: bytes 4-5/6\r\nContent-Length: 2\r\n\r\nef";

    /// A bucket on a server that gives these answers in turn, and the heads of the requests that the server gets.
    fn scripted(answers: &'static [&str], patience: Duration) -> (Bucket, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (requests, received) = mpsc::channel();
        thread::spawn(move || {
            // They stay open, so that a missing answer is silence and not a reset.
            let mut connections = Vec::new();
            for answer in answers {
                let (mut connection, _) = listener.accept().unwrap();
                let _ = requests.send(read_head(&connection));
                if let Some((status, rest)) = answer.split_once("\r\n") {
                    let _ = write!(connection, "HTTP/1.1 {status}\r\nConnection: close\r\n{rest}");
                }
                connections.push(connection);
            }
        });
        prepare_tls();
        let builder = AmazonS3Builder::new()
            .with_endpoint(endpoint)
            .with_allow_http(true)
            .with_bucket_name("tests")
            .with_access_key_id("key")
            .with_secret_access_key("secret");
        (Bucket::with_limits("tests", builder, Duration::from_secs(3), patience).unwrap(), received)
    }

    /// Also reads the request's body, which is short.
    fn read_head(connection: &TcpStream) -> String {
        let mut reader = BufReader::new(connection);
        let mut head = String::new();
        while reader.read_line(&mut head).unwrap() > "\r\n".len() {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        reader.read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())]).unwrap();
        head
    }

    #[test]
    fn errors_and_silence_are_waited_out() {
        let (bucket, requests) = scripted(&[BUSY, SILENCE, BUSY, STORED], PATIENCE);
        bucket.put(&"a".into(), Cursor::new(b"abcdef")).unwrap();
        assert_eq!(requests.iter().filter(|head| head.contains("content-length: 6")).count(), 4);
    }

    #[test]
    fn a_download_goes_on_from_its_break_in_the_same_object() {
        let (bucket, requests) = scripted(&[CUT_SHORT, THE_REST], PATIENCE);
        let mut bytes = Vec::new();
        bucket.get(&"a".into(), &mut bytes).unwrap();
        assert_eq!(bytes, b"abcdef");
        let second = requests.iter().last().unwrap();
        assert!(second.contains("range: bytes=4-"), "{second}");
        assert!(second.contains("if-match: \"1\""), "{second}");
    }

    #[test]
    fn a_creation_whose_answer_was_lost_is_ours_only_if_its_bytes_are() {
        let (bucket, _) = scripted(&[BUSY, TAKEN, WHOLE, BUSY, TAKEN, WHOLE], PATIENCE);
        assert!(bucket.put_new(&"a".into(), b"abcdef").unwrap());
        assert!(!bucket.put_new(&"a".into(), b"others").unwrap());
    }

    #[test]
    fn a_refusal_is_not_tried_again_and_patience_ends() {
        let (bucket, _) = scripted(&[DENIED, BUSY], Duration::ZERO);
        assert!(bucket.exists(&"a".into()).unwrap_err().to_string().contains("access is denied"));
        let error = bucket.exists(&"a".into()).unwrap_err();
        assert!(error.is::<Unavailable>());
        assert!(error.to_string().contains("503"), "{error}");
    }
}
