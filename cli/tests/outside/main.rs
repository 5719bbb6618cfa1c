//! Crates outside the workspace, built as a user builds them.

mod libraries;
mod paddle;
mod support;
mod tutorial;
