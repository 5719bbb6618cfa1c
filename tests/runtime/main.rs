//! The runtime, through its public API.

mod accumulation;
mod api;
mod autograd;
mod axes;
mod bad_input;
mod budget;
mod budget_sweeps;
mod declarations;
mod driver;
mod generated_checks;
mod integers;
mod masks;
mod nn;
mod numerics;
mod optim;
mod products;
mod random_graphs;
mod recompute;
mod released;
mod retention;
mod slices;
mod small_indices;
mod small_integers;
mod store;
mod support;
mod threads;
