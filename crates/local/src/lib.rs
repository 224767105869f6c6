//! The ports on SQLite and the file system.
