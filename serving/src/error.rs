//! Errors as responses: a status that says whose fault it is, and `{"error": "…"}`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Error(pub StatusCode, pub String);

impl Error {
    pub(crate) fn bad_request(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub(crate) fn not_found(what: &str, name: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("there is no {what} `{name}`"))
    }

    /// Fails unless `allowed`.
    pub(crate) fn require(allowed: bool, needs: &str) -> Result<()> {
        allowed.ok_or_else(|| Self(StatusCode::FORBIDDEN, format!("this needs a token that may {needs}")))
    }

    fn internal(error: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "2")]),
            // The rest of the body is not read, so the connection cannot be used again.
            StatusCode::PAYLOAD_TOO_LARGE => Some([(header::CONNECTION, "close")]),
            _ => None,
        };
        (self.0, advice, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

impl From<weir_store::Error> for Error {
    fn from(error: weir_store::Error) -> Self {
        use weir_store::Error::{Mismatch, Stopped, Unavailable};
        match error {
            Unavailable(_) | Stopped => Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            Mismatch(message) => Self(StatusCode::CONFLICT, message),
            _ => Self::internal(error),
        }
    }
}

impl From<weir_sql::Error> for Error {
    fn from(error: weir_sql::Error) -> Self {
        match error {
            weir_sql::Error::Query(message) => Self::bad_request(message),
            weir_sql::Error::Unavailable(message) => Self(StatusCode::SERVICE_UNAVAILABLE, message),
            weir_sql::Error::Internal(message) => Self::internal(message),
        }
    }
}

impl From<weir_ingest::Error> for Error {
    fn from(error: weir_ingest::Error) -> Self {
        match error {
            weir_ingest::Error::Store(error) => error.into(),
            weir_ingest::Error::Io(error) => error.into(),
            _ => Self::bad_request(error.to_string()),
        }
    }
}

/// The request's body could not be read.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| Self::bad_request(format!("cannot read the body: {error}")))
    }
}

impl From<axum::extract::rejection::QueryRejection> for Error {
    fn from(error: axum::extract::rejection::QueryRejection) -> Self {
        Self::bad_request(error.body_text())
    }
}

macro_rules! internal {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::internal(error)
            }
        }
    )*};
}

impl From<weir_notify::Error> for Error {
    fn from(error: weir_notify::Error) -> Self {
        match error {
            weir_notify::Error::Invalid(message) => Self::bad_request(message),
            weir_notify::Error::Store(error) => error.into(),
            _ => Self::internal(error),
        }
    }
}

impl From<weir_edge::Error> for Error {
    fn from(error: weir_edge::Error) -> Self {
        match error {
            weir_edge::Error::Store(error) => error.into(),
            _ => Self::bad_request(error.to_string()),
        }
    }
}

impl From<weir_batch::Error> for Error {
    fn from(error: weir_batch::Error) -> Self {
        match error {
            weir_batch::Error::Job(message) => Self::bad_request(message),
            weir_batch::Error::Store(error) => error.into(),
            _ => Self::internal(error),
        }
    }
}

internal!(tokio::task::JoinError, tokio::sync::AcquireError, arrow::error::ArrowError, serde_json::Error);

/// The framework refuses a bad path or query in plain text.
pub(crate) async fn in_one_shape(response: Response) -> Response {
    let is_text =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !(response.status().is_client_error() && is_text) {
        return response;
    }
    let (status, text) =
        (response.status(), axum::body::to_bytes(response.into_body(), 1 << 20).await.unwrap_or_default());
    Error(status, String::from_utf8_lossy(&text).into()).into_response()
}
