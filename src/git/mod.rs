//! Git's verbs, over two routes: in process (`native`), and through the executable (`cli`). Knows nothing of agents.

mod cli;
mod config;
mod drafts;
pub mod failure;
mod identity;
pub mod ignore;
mod layout;
mod lock;
mod model;
pub mod names;
mod native;
mod registry;
mod repository;
mod verbs;
mod workspace;

pub use config::FastForward;
pub use identity::Identities;
pub use layout::Layout;
pub use lock::GitLock;
pub use model::*;
pub use native::{id_of, init_libgit2, write_object};
pub use registry::Registration;
pub use repository::Repository;
pub use workspace::{Workspace, describe_workspace, short_head, tracked_files};
