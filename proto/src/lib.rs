//! The `clarvis.v1` gRPC API, and the local endpoint that both ends derive.

pub mod endpoint;
pub mod json;
pub mod problem;

/// Messages, clients and servers generated from `clarvis/v1/*.proto`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("clarvis.v1");

    impl std::fmt::Debug for SessionOptions {
        /// Leaves out the environment, which holds the caller's tokens.
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.debug_struct("SessionOptions")
                .field("cwd", &self.cwd)
                .field("frontend", &self.frontend)
                .finish_non_exhaustive()
        }
    }
}

/// The encoded descriptors of the API, for server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest MCP message, in bytes.
pub const MAX_MCP_MESSAGE: usize = 64 << 20;

/// The largest gRPC message: one MCP message and the fields around it.
pub const MAX_GRPC_MESSAGE: usize = MAX_MCP_MESSAGE + (4 << 20);

/// The name of the server in a session from `Sessions.OpenTrial`.
pub const TRIAL_SERVER: &str = "try";
