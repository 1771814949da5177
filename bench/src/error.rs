//! Why a run gives no figures.

use rollcall_core::model::Invalid;
use rollcall_transport::client;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{label}: {cause}")]
    During { label: String, cause: Box<Self> },
    #[error("the server gave a wrong list for {service}: {fault}")]
    WrongList { service: String, fault: &'static str },
    #[error("{0} subscribers never received the last change")]
    Undelivered(usize),
    #[error("{0} changes are more than distinct weights can tell apart; lower --rate or --seconds")]
    TooManyChanges(u32),
    #[error("{0} needs the id of its running process, as ADDRESS@PID")]
    NoProcess(String),
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error(transparent)]
    Options(#[from] client::OptionsError),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Histogram(#[from] hdrhistogram::CreationError),
}
