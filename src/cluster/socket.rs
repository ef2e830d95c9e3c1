//! A broker's socket, with or without TLS, read with few system calls.

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

use super::{Address, ClusterConfig};
use crate::error::{Error, Result};
use crate::net::connect;

/// The size of the read buffer below TLS. Without that buffer, rustls reads 4 KiB at a time.
const TLS_READ_BYTES: usize = 64 << 10;
/// An upper bound on the bytes that have left the kernel but are not yet read: those in the read
/// buffer, and those that rustls holds.
pub const MOST_BUFFERED_BYTES: usize = TLS_READ_BYTES + (64 << 10);

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    /// Asks the kernel not to wake the reader until this many bytes have arrived (`SO_RCVLOWAT`).
    /// The caller must be sure that so many will come.
    fn wake_for(&self, _bytes: usize) {}
}

pub async fn open(address: &Address, config: &ClusterConfig) -> Result<Box<dyn Socket>> {
    let socket = connect(&address.host, address.port)
        .await
        .map_err(|error| Error::connection(address, error))?;
    let Some(tls) = &config.security.tls else { return Ok(Box::new(socket)) };
    let socket = BufReader::with_capacity(TLS_READ_BYTES, socket);
    Ok(Box::new(tls.connect(socket, &address.host, address).await?))
}

impl Socket for TcpStream {
    #[cfg(target_os = "linux")]
    #[allow(
        unsafe_code,
        reason = "no crate offers the option, which saves a tenth of the CPU at 1 KB"
    )]
    fn wake_for(&self, bytes: usize) {
        use std::os::fd::AsRawFd;
        use std::sync::LazyLock;

        static IS_RELIABLE: LazyLock<bool> = LazyLock::new(|| {
            std::fs::read_to_string("/proc/sys/kernel/osrelease")
                .is_ok_and(|it| has_reliable_mark(&it))
        });
        let bytes = bytes as libc::c_int;
        let (value, size) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
        if *IS_RELIABLE {
            // SAFETY: the socket is open, and the kernel only reads the one integer, which is ours
            // and not the broker's. Where the option is refused, we are merely woken more often.
            unsafe {
                libc::setsockopt(self.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, size)
            };
        }
    }
}

impl Socket for TlsStream<BufReader<TcpStream>> {
    fn wake_for(&self, bytes: usize) {
        self.get_ref().0.get_ref().wake_for(bytes);
    }
}

/// Before Linux 5.10, a reader could sleep for ever if the socket's buffer filled up before it
/// reached `SO_RCVLOWAT`.
#[cfg(target_os = "linux")]
fn has_reliable_mark(release: &str) -> bool {
    let mut numbers =
        release.split(|c: char| !c.is_ascii_digit()).map(|it| it.parse().unwrap_or(0u32));
    (numbers.next(), numbers.next()) >= (Some(5), Some(10))
}

#[cfg(test)]
impl Socket for tokio::io::DuplexStream {}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn old_kernels_get_no_mark() {
    let releases = ["3.10.0-1160.el7", "5.4.0", "", "5.10.0-28-amd64\n", "6.1-rc1"];
    assert_eq!(releases.map(has_reliable_mark), [false, false, false, true, true]);
}
