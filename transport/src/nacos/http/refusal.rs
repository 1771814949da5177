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
    /// A parameter is missing, or has a value that is not allowed.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The request is well formed, but conflicts with the registry's data.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The node cannot serve the request now.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// Rows of durable data, as in a backup, cannot be read.
    #[error(transparent)]
    Rows(#[from] RowError),
    /// The sender has not logged in, or lacks the permission.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// A browser has sent the request for a page of another site.
    #[error("a page of another site may not call this server; only its own console may")]
    CrossSite,
    /// A browser on this host has used a name that another site could have pointed at it.
    #[error(
        "with auth off, a browser on this host must use localhost or an IP address, or a proxy in --trusted-proxies"
    )]
    Rebound,
    /// The body is too large, or there are too many parameters.
    #[error("the request has more than {BODY_BYTES_MAX} bytes or {PARAMS_MAX} parameters")]
    TooLarge,
    /// The body is declared as a multipart form, but is not one.
    #[error("the body should be a multipart/form-data form: {0}")]
    Multipart(Box<multer::Error>),
    /// The body broke off, or took too long to arrive.
    #[error("the request body did not arrive whole within {:?}", super::connection::IDLE_TIMEOUT)]
    Truncated,
    /// A refusal with a route's own code and text. [`Code::saying`] makes one.
    #[error("{1}")]
    Worded(Code, String),
}

/// An HTTP status, and the `code` and `message` that v2 and v3 put in their envelope.
#[derive(Clone, Copy, Debug)]
pub struct Code(pub StatusCode, pub u32, pub &'static str);

impl Code {
    const MISSING: Self = Self(StatusCode::BAD_REQUEST, 10000, "parameter missing");
    const INVALID: Self = Self(StatusCode::BAD_REQUEST, 20002, "parameter validate error");
    const OTHER: Self = Self(StatusCode::BAD_REQUEST, 30000, "server error");
    /// Nacos's code for something that does not exist, with status 404.
    pub const NOT_FOUND: Self = Self(StatusCode::NOT_FOUND, 20004, "resource not found");
    /// Nacos's code for an instance that cannot be accepted or changed.
    pub const INSTANCE: Self = Self(StatusCode::BAD_REQUEST, 21004, "instance error");
    /// Nacos's code for a selector of an unknown type.
    pub const SELECTOR: Self = Self(StatusCode::BAD_REQUEST, 21006, "selector error");
    /// Nacos's code for an unknown service, with status 400.
    pub const NO_SERVICE: Self = Self(StatusCode::BAD_REQUEST, 21008, "service not exist");

    /// Nacos's code for any other error, with the given status.
    pub const fn other(status: StatusCode) -> Self {
        Self(status, Self::OTHER.1, Self::OTHER.2)
    }

    /// Makes a refusal with this code and `text`.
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
    /// The status and code that Nacos answers with for this cause.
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

    /// Whether the refusal goes out without an envelope in every version. Nacos checks lengths,
    /// characters and ports in a filter, before a request reaches any version's code.
    pub(super) fn is_bare(&self) -> bool {
        matches!(self, Self::Invalid(invalid)
            if matches!(invalid, Invalid::TooLong { .. } | Invalid::Characters { .. }) || *invalid == Invalid::PORT)
    }
}
