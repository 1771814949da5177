//! Why a request fails, and the status and code that Nacos gives to each cause.

use http::StatusCode;
use rollcall_core::durable::{Rejection, RowError};
use rollcall_core::{Error, Unavailable};
use rollcall_model::Invalid;

use super::{BODY_BYTES_MAX, PARAMS_MAX};
use crate::auth::Denied;

/// Why a request is answered with an error.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(transparent)]
    Rows(#[from] RowError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error("a page of another site may not call this server; only its own console may")]
    CrossSite,
    #[error(
        "with auth off, a browser on this host must use localhost or an IP address, or a proxy in --trusted-proxies"
    )]
    Rebound,
    #[error("the request has more than {BODY_BYTES_MAX} bytes or {PARAMS_MAX} parameters")]
    TooLarge,
    #[error("the body should be a multipart/form-data form: {0}")]
    Multipart(Box<multer::Error>),
    #[error("the request body did not arrive whole within {:?}", super::connection::IDLE_TIMEOUT)]
    Truncated,
    /// One that a single route words in its own way.
    #[error("{1}")]
    Worded(Code, String),
}

/// A status, and the code and message for the envelope.
#[derive(Clone, Copy, Debug)]
pub struct Code(pub StatusCode, pub u32, pub &'static str);

impl Code {
    const MISSING: Self = Self(StatusCode::BAD_REQUEST, 10000, "parameter missing");
    const INVALID: Self = Self(StatusCode::BAD_REQUEST, 20002, "parameter validate error");
    const OTHER: Self = Self(StatusCode::BAD_REQUEST, 30000, "server error");
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, 20004, "resource not found");
    pub const INSTANCE: Self = Self(StatusCode::BAD_REQUEST, 21004, "instance error");
    pub const SELECTOR: Self = Self(StatusCode::BAD_REQUEST, 21006, "selector error");
    pub const NO_SERVICE: Self = Self(StatusCode::BAD_REQUEST, 21008, "service not exist");

    pub const fn other(status: StatusCode) -> Self {
        Self(status, Self::OTHER.1, Self::OTHER.2)
    }

    pub fn saying(self, text: impl Into<String>) -> Refusal {
        Refusal::Worded(self, text.into())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Rejected(rejection) => rejection.into(),
            Error::Unavailable(unavailable) => unavailable.into(),
        }
    }
}

impl From<multer::Error> for Refusal {
    fn from(error: multer::Error) -> Self {
        Self::Multipart(error.into())
    }
}

impl Refusal {
    pub fn code(&self) -> Code {
        const BAD: StatusCode = StatusCode::BAD_REQUEST;
        match self {
            Self::Invalid(Invalid::Missing(_)) => Code::MISSING,
            Self::Invalid(Invalid::Weight) => Code(BAD, 21001, "weight error"),
            Self::Invalid(Invalid::InstanceCluster(_) | Invalid::BeatTiming) => Code::INSTANCE,
            Self::Invalid(_) | Self::Rows(_) | Self::Multipart(_) | Self::Truncated => {
                Code::INVALID
            }
            Self::Rejected(rejection) => match rejection {
                Rejection::ServiceExists(_) => Code(BAD, 21007, "service already exist"),
                Rejection::NoService(_) => Code::NO_SERVICE,
                Rejection::ServiceNotEmpty(_) => Code(BAD, 21009, "service delete failure"),
                Rejection::NamespaceExists(_) | Rejection::PublicNamespace => {
                    Code(BAD, 22000, "illegal namespace")
                }
                Rejection::NoNamespace(_) => {
                    Code(StatusCode::NOT_FOUND, 22001, "namespace not exist")
                }
                Rejection::UserExists(_)
                | Rejection::NoUser(_)
                | Rejection::Admin
                | Rejection::TooMany { .. }
                | Rejection::Invalid(_) => Code::INVALID,
                Rejection::PersistentService(_)
                | Rejection::EphemeralService(_)
                | Rejection::StillChecked(..) => Code::OTHER,
            },
            Self::Denied(Denied::TooManyLogins | Denied::LockedOut) => {
                Code::other(StatusCode::TOO_MANY_REQUESTS)
            }
            Self::Denied(_) | Self::CrossSite | Self::Rebound => {
                Code(StatusCode::FORBIDDEN, 10001, "access denied")
            }
            Self::Unavailable(_) => Code::other(StatusCode::SERVICE_UNAVAILABLE),
            Self::TooLarge => Code(StatusCode::PAYLOAD_TOO_LARGE, Code::INVALID.1, Code::INVALID.2),
            Self::Worded(code, _) => *code,
        }
    }

    /// Nacos checks names before a request reaches any version's code, so these have no envelope.
    pub(super) fn is_bare(&self) -> bool {
        matches!(self, Self::Invalid(invalid)
            if matches!(invalid, Invalid::TooLong { .. } | Invalid::Characters { .. }) || *invalid == Invalid::PORT)
    }
}
