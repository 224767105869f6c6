//! Construct Hub's formats: stored state, ingestion message and canary.
