//! Putting one folder in the place of another.
