//! Model providers: their addresses and keys, and the requests that are not chats.

mod access;
mod client;
mod embeddings;
mod models;

pub use self::access::{Access, names, split_model_name};
pub use self::client::{ProviderClient, RequestError};
pub use self::embeddings::{EmbeddingModel, Vector};
