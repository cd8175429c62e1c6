//! What an archive records beyond bytes: modes, times, hard links and named pipes.
