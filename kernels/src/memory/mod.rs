//! Buffers, the ledgers that count them, and the pool that recycles them.

mod buffer;
mod foreign;
mod ledger;
mod limit;
mod pool;

pub use buffer::Buffer;
pub use foreign::{Loan, in_vectors};
pub use ledger::{Account, Ledger};
pub use limit::{Reclaim, is_limited, with_limit};
pub use pool::release_cached_memory;
