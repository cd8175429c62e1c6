//! A working tree under its lock: the journal, the recovery after a kill, changing files, and discarded work.

pub mod branch;
pub mod discarded;
pub mod folder;
pub mod guards;
pub mod journal;
pub mod leftovers;
pub mod lock;
pub mod nested;
pub mod own_folders;
pub mod ownership;
pub mod recovery;
pub mod reset;
pub mod steps;
pub mod submodules;
pub mod trash;
pub mod update;
