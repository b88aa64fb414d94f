//! A folder on an FTP server: listing and fetching its files, and adding one.

use std::collections::BTreeMap;
use std::io::Seek;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use suppaftp::list::File as Entry;
use suppaftp::tokio::{AsyncRustlsConnector, AsyncRustlsFtpStream};
use suppaftp::types::FileType;
use suppaftp::{FtpError, Mode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::failure::patiently;
use crate::files::{Stamp, is_wanted};
use crate::remote::{Remote, is_secure};
use crate::{Failure, Result};

/// A listing gives times to the minute. So for this long after a file's line has changed, its exact time is asked for.
const RECENT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Folder {
    remote: Remote,
    /// From the folder in which the user logs in.
    path: String,
    tls: Option<TlsConnector>,
    /// Each file's line in the last listing, until when that may hide a change, and its stamp.
    known: BTreeMap<String, (String, Option<Instant>, Stamp)>,
}

pub(crate) struct Session<'a> {
    folder: &'a mut Folder,
    control: AsyncRustlsFtpStream,
    /// If the path ends in a file's name, or a pattern with one `*`.
    only: Option<String>,
}

impl Folder {
    pub(crate) fn new(remote: Remote) -> Result<Self> {
        let tls = is_secure(remote.address.url.scheme()).then(|| remote.tls()).transpose()?;
        Ok(Self {
            path: remote.address.path()?,
            tls: tls.map(|tls| Arc::new(tls).into()),
            remote,
            known: BTreeMap::new(),
        })
    }

    pub(crate) fn host(&self) -> &str {
        &self.remote.address.host
    }

    async fn log_in(&self) -> Result<AsyncRustlsFtpStream, Failure> {
        let socket = patiently(TcpStream::connect(self.remote.address.socket())).await?;
        let server = socket.peer_addr()?.ip();
        let mut control = patiently(AsyncRustlsFtpStream::connect_with_stream(socket)).await?;
        if let Some(tls) = self.tls.clone() {
            control = patiently(control.into_secure(AsyncRustlsConnector::from(tls), self.remote.address.bare_host()))
                .await?;
        }
        // The address that a server names for its data may be a private one, or another machine's.
        control = control.passive_stream_builder(move |named| {
            let address = SocketAddr::new(server, named.port());
            Box::pin(async move { TcpStream::connect(address).await.map_err(FtpError::Io) })
        });
        control.set_mode(if server.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        let (user, password) = self.remote.login.clone().unwrap_or(("anonymous".into(), "weir".into()));
        patiently(control.login(user, password)).await?;
        patiently(control.transfer_type(FileType::Binary)).await?;
        Ok(control)
    }

    pub(crate) async fn open(&mut self) -> Result<Session<'_>, Failure> {
        let (mut control, mut only) = (self.log_in().await?, None);
        if !self.path.is_empty()
            && let Err(failure) = patiently(control.cwd(&self.path)).await
        {
            let (folder, name) = self.path.split_at(self.path.rfind('/').map_or(0, |slash| slash + 1));
            if name.is_empty() {
                return Err(failure);
            }
            if !folder.is_empty() {
                patiently(control.cwd(folder)).await?;
            }
            only = Some(name.into());
        }
        Ok(Session { folder: self, control, only })
    }

    /// The file gets its name once it is whole.
    pub(crate) async fn upload(&self, name: &str, mut bytes: &[u8]) -> Result<(), Failure> {
        let (mut control, unfinished) = (self.log_in().await?, format!("{name}.part"));
        if !self.path.is_empty() {
            patiently(control.cwd(&self.path)).await?;
        }
        patiently(control.put_file(&unfinished, &mut bytes)).await?;
        patiently(control.rename(unfinished.as_str(), name)).await
    }
}

impl Session<'_> {
    fn is_meant(&self, name: &str) -> bool {
        let (start, end) = self.only.as_ref().and_then(|only| only.split_once('*')).unwrap_or_default();
        is_wanted(name) && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
    }

    /// In seconds, if the server tells.
    async fn modified(&mut self, name: &str) -> Result<Option<i64>, Failure> {
        let time = patiently(async { Ok::<_, Failure>(self.control.mdtm(name).await.ok()) }).await?;
        Ok(time
            .and_then(|time| time.to_string().parse().ok())
            .map(|time: chrono::NaiveDateTime| time.and_utc().timestamp()))
    }

    pub(crate) async fn list(&mut self) -> Result<BTreeMap<String, Stamp>, Failure> {
        // One that is named may be a link, or in a folder that cannot be listed.
        if let Some(name) = self.only.clone().filter(|only| !only.contains('*')) {
            let size = patiently(self.control.size(&name)).await.map_err(|failure| failure.within(&name))?;
            let time = self.modified(&name).await?.unwrap_or_default();
            return Ok([(name, (size as u64, time, 0))].into());
        }
        let (mut known, is_file) =
            (BTreeMap::new(), |line: &String| line.starts_with(|it: char| it == '-' || it.is_ascii_digit()));
        for line in patiently(self.control.list(None)).await?.into_iter().filter(is_file) {
            let entry: Entry =
                line.parse().map_err(|_| Failure::new(format!("its listing has the line {line:.200}")))?;
            let name = entry.name();
            if !entry.is_file() || !self.is_meant(name) {
                continue;
            }
            let own = match self.folder.known.get(name).filter(|(old, ..)| *old == line) {
                Some(settled @ (_, None, _)) => settled.clone(),
                same => {
                    let until = same.and_then(|(_, until, _)| *until).unwrap_or(Instant::now() + RECENT);
                    let listed = chrono::DateTime::<chrono::Utc>::from(entry.modified()).timestamp();
                    let stamp = (entry.size() as u64, self.modified(name).await?.unwrap_or(listed), 0);
                    (line.clone(), Some(until).filter(|&until| until > Instant::now()), stamp)
                }
            };
            known.insert(name.to_owned(), own);
        }
        self.folder.known = known;
        Ok(self.folder.known.iter().map(|(name, (.., stamp))| (name.clone(), *stamp)).collect())
    }

    /// Its first `length` bytes, in a file without a name in `folder`. `None` if it has become shorter.
    pub(crate) async fn download(
        &mut self,
        name: &str,
        length: u64,
        folder: &Path,
    ) -> Result<Option<std::fs::File>, Failure> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
        let mut transfer = patiently(self.control.retr_as_stream(name)).await?;
        let (mut piece, mut left) = (Vec::with_capacity(1 << 18), length);
        while patiently(transfer.read_buf(&mut piece)).await? > 0 {
            let kept = left.min(piece.len() as u64);
            file.write_all(&piece[..kept as usize]).await?;
            left -= kept;
            piece.clear();
        }
        patiently(transfer.finish()).await?;
        file.flush().await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok((left == 0).then_some(file))
    }
}
