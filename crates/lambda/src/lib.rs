//! What the Lambda functions share. Each binary only reads its settings and wires ports to the core.

mod batch;
mod function;
pub mod settings;

pub use batch::run_batch;
pub use function::{Function, Invocation, start};
