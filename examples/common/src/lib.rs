//! What the language model examples share: where a run takes place, its steps and progress, and published models.

mod machine;
mod progress;
mod published;
mod sampling;

pub use machine::{Hardware, Machine, Step, float, share};
pub use progress::Progress;
pub use published::{Published, read_json, read_text, refuse_unsupported};
pub use sampling::Sampling;
