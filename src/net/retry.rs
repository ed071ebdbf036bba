//! Which failures are worth another attempt, and how long to wait for it.
//!
//! The numbers are those of the hub's Python client.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use ureq::http::{HeaderMap, StatusCode};

use super::http::{Request, text};
use crate::progress::Progress;

/// The seconds before each further attempt, unless the server names its own.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 8];
/// The hub counts requests over five minutes. A server that asks for much more is not waited for.
const MAX_PAUSE: u64 = 600;

/// A response that is neither the file nor a redirect.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// The seconds that the server asked us to wait.
    pause: Option<u64>,
}

impl Refusal {
    pub fn new(status: StatusCode, headers: &HeaderMap) -> Self {
        let rate_limit =
            text(headers, "ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
        let retry_after = || text(headers, "retry-after")?.parse().ok();
        Self { status, pause: rate_limit.and_then(seconds_to_reset).or_else(retry_after) }
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the server answered {}", self.status)?;
        self.pause.map_or(Ok(()), |seconds| write!(f, " and asked for a pause of {seconds} s"))
    }
}

impl std::error::Error for Refusal {}

/// Reads a `RateLimit` header such as `"resolvers";r=0;t=55`. It lists quotas, each with its
/// remaining requests and the seconds until it is reset.
fn seconds_to_reset(header: &str) -> Option<u64> {
    let wait = |quota: &str| {
        let parameter = |name| {
            let mut pairs = quota.split(';').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| key.trim() == name)?.1.trim().parse::<u64>().ok()
        };
        // One second more covers the server's rounding.
        (parameter("r")? == 0).then_some(parameter("t")?.saturating_add(1))
    };
    header.split(',').filter_map(wait).max()
}

/// Why an attempt failed.
pub enum Failure {
    Lasting(Error),
    Passing(Error),
    /// It brought a resumed download further, so the attempts are counted anew.
    AfterProgress(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let may_pass = matches!(refusal.status.as_u16(), 408 | 429 | 500 | 502..=504)
            && refusal.pause.is_none_or(|seconds| seconds <= MAX_PAUSE);
        if may_pass { Self::Passing(refusal.into()) } else { Self::Lasting(refusal.into()) }
    }
}

impl From<ureq::Error> for Failure {
    /// A connection that breaks may hold next time. One that cannot be made, or trusted, will not.
    fn from(error: ureq::Error) -> Self {
        use ErrorKind::*;
        match error {
            ureq::Error::Timeout(_) => Self::Passing(anyhow!("the connection timed out")),
            ureq::Error::Io(error) => match error.kind() {
                UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe | TimedOut => {
                    Self::Passing(anyhow!("the connection was cut"))
                }
                _ => Self::Lasting(error.into()),
            },
            error => Self::Lasting(error.into()),
        }
    }
}

/// Repeats `attempt` until it succeeds, fails for good, or has used up the pauses.
pub fn retry<T>(
    request: &Request,
    sleep: fn(Duration),
    progress: &dyn Progress,
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let error = match attempt() {
            Ok(result) => return Ok(result),
            Err(Failure::Lasting(error)) => return Err(error),
            Err(Failure::Passing(error)) => error,
            Err(Failure::AfterProgress(error)) => {
                pauses = PAUSES.into_iter();
                error
            }
        };
        let Some(pause) = pauses.next() else { return Err(error) };
        let refusal = error.downcast_ref::<Refusal>();
        let asked = refusal.and_then(|refusal| refusal.pause);
        let when = asked.map_or(format!("in {pause} s"), |_| "after that".into());
        let hint = request.hint(&error);
        progress.waiting(&format!("{}: {error}; trying again {when}{hint}", request.name));
        sleep(Duration::from_secs(asked.unwrap_or(pause)));
    }
}
