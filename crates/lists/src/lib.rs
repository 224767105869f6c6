//! Readers for deny lists, licence lists and lockfiles.
