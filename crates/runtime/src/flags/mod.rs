//! The command line's flags for choosing a runtime and its kernels.

mod algorithms;
mod names;
mod settings;

pub use algorithms::{hopeless, method_parser, padding_parser, with_padding};
pub use names::Named;
pub use settings::{Settings, path_as_text};
