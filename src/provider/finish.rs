//! The reasons that servers give for the end of a reply that is no answer.

use crate::model::failure::Complaint;

const REFUSALS: [&str; 7] =
    ["content_filter", "RECITATION", "SPII", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "MODEL_ARMOR", "LANGUAGE"];
const MALFORMED: [&str; 4] =
    ["MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"];
const FULL_WINDOW: [&str; 2] = ["model_context_window_exceeded", "model_length"];
const SERVER_FAULTS: [&str; 3] = ["error", "abort", "insufficient_system_resource"];

pub enum BadFinish {
    Refusal,
    Malformed,
    WindowFull,
    ServerFault,
}

impl BadFinish {
    /// Classifies a reason that brazen has no name for, and so passes on as the server spelt it.
    pub fn of(reason: &str) -> Option<Self> {
        match reason {
            _ if REFUSALS.contains(&reason) => Some(Self::Refusal),
            _ if MALFORMED.contains(&reason) => Some(Self::Malformed),
            _ if FULL_WINDOW.contains(&reason) => Some(Self::WindowFull),
            _ if SERVER_FAULTS.contains(&reason) => Some(Self::ServerFault),
            _ => None,
        }
    }
}

/// Makes a complaint about the end of a reply, with the HTTP status that it counts as.
pub fn with_status(status: u16, message: &str) -> Complaint {
    Complaint { status: Some(status), ..Complaint::passing(message) }
}

/// The complaint about a stream that stopped before it gave any reason.
pub fn missing() -> Complaint {
    Complaint::passing("its reply had no end")
}
