//! A fake npm, in-memory ports, their contract suite and the seeded simulation.
