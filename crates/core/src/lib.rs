//! The follower, processor, auditor and stager, and the ports that they run on.
