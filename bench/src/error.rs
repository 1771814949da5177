//! Why a run gives no figures.

use rollcall_model::Invalid;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{label}: {cause}")]
    During { label: String, cause: Box<Self> },
    #[error("the server gave a wrong list for {service}: {fault}")]
    WrongList { service: String, fault: &'static str },
    #[error("the server answered {0:?}")]
    Unexpected(String),
    #[error("the server has stopped answering")]
    Stalled(#[from] tokio::time::error::Elapsed),
    #[error("{0} subscribers never received the last change")]
    Undelivered(usize),
    #[error("{0} changes are more than distinct weights can tell apart; lower --rate or --seconds")]
    TooManyChanges(u32),
    #[error("{0} needs the id of its running process, as ADDRESS@PID")]
    NoProcess(String),
    #[error(transparent)]
    Client(#[from] rollcall_client::Error),
    #[error(transparent)]
    Options(#[from] rollcall_client::OptionsError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Dns(#[from] hickory_proto::ProtoError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Histogram(#[from] hdrhistogram::CreationError),
}

impl Error {
    /// An error that quotes the start of `answer`.
    pub(crate) fn unexpected(answer: &[u8]) -> Self {
        Self::Unexpected(String::from_utf8_lossy(&answer[..answer.len().min(300)]).into())
    }
}
