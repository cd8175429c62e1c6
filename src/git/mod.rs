//! Git's verbs, over two routes: in process (`native`), and through the executable (`cli`). Knows nothing of agents.

mod cli;
mod config;
mod drafts;
pub mod failure;
mod identity;
pub mod ignore;
mod layout;
mod lock;
mod maintenance;
mod model;
pub mod names;
mod native;
mod registry;
mod repository;
mod scope;
mod temporary;
mod twins;
mod unpushed;
mod verbs;
mod workspace;

pub use cli::{GitFailure, Hooks};
pub use config::{Config, FastForward};
pub use drafts::Drafts;
pub use identity::Identities;
pub use layout::{Layout, PrivateFile};
pub use lock::{GitLock, IndexLock};
pub use model::*;
pub use names::BranchName;
pub use native::{id_of, init_libgit2, is_binary, write_object};
pub use registry::Registration;
pub use repository::Repository;
pub use scope::Scope;
pub use temporary::collect_if_abandoned;
pub use twins::respell_as_tracked;
pub use workspace::{Workspace, describe_workspace, short_head, tracked_files};
