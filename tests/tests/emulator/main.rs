//! The deployed template and the real Lambda binaries, on MiniStack. See docs/emulator.md.
//!
//! Every test is ignored unless asked for, and then runs only under scripts/emulator.sh.

mod bus;
mod contracts;
mod corpus;
mod guide;
mod harness;
mod health;
mod hub;
mod inspection;
mod operator;
mod pipeline;
mod priority;
mod staging;
mod updates;
mod upgrade;
