//! HTTP clients for npm's feed and registry, and the streaming packument reader.
