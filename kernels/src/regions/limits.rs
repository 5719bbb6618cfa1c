//! The sizes by which a call is cut. None depends on the machine, so neither does the order of any sum.

use crate::Device;

/// Counts of elements, but for `tasks`.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// What a block should touch.
    pub(super) cache: usize,
    /// The same, for a block that all threads share.
    pub(super) shared_cache: usize,
    /// What the temporaries of one block may take, if another sweep can avoid more.
    pub(super) temporaries: usize,
    /// What they may take for the sake of a product.
    pub(super) memory: usize,
    /// The least work that is worth a task.
    pub(super) task: usize,
    /// It must not depend on the number of threads, since each task has partial sums of its own.
    pub(super) tasks: usize,
    /// The shortest piece of the innermost dimension.
    pub(super) line: usize,
    /// The fewest steps of a scan. There are twice as many if its states outnumber the elements of every tensor.
    pub(super) steps: usize,
    /// The shortest for a task, if there is another way. Threads that write nearer than this slow each other down.
    pub(super) task_line: usize,
    /// The fewest rows for a product. A block has half as many if that lets a mask hide much more.
    pub(super) rows: usize,
    /// The fewest if its other operand is larger than `near_matrix`.
    pub(super) far_rows: usize,
    pub(super) near_matrix: usize,
    /// The shortest stretch that is worth hiding.
    pub(super) grain: usize,
}

impl Limits {
    const CPU: Self = Self {
        cache: 1 << 17,
        shared_cache: 1 << 22,
        temporaries: 1 << 21,
        memory: 1 << 24,
        task: 1 << 15,
        tasks: 32,
        line: 64,
        steps: 32,
        task_line: 512,
        rows: 128,
        far_rows: 1024,
        near_matrix: 1 << 18,
        grain: 32,
    };

    const GPU: Self = Self {
        cache: 1 << 23,
        shared_cache: 1 << 23,
        temporaries: 1 << 23,
        task: 1 << 22,
        tasks: 1,
        line: 1024,
        steps: 1024,
        task_line: 1024,
        rows: 1024,
        grain: 256,
        ..Self::CPU
    };

    /// For tests, so that small tensors have every kind of seam.
    const TINY: Self = Self {
        cache: 6,
        shared_cache: 12,
        temporaries: 6,
        memory: 96,
        task: 1,
        tasks: 4,
        line: 1,
        steps: 1,
        task_line: 1,
        rows: 4,
        far_rows: 5,
        near_matrix: 12,
        grain: 1,
    };

    pub(super) fn of(device: Device, are_tiny: bool) -> Self {
        let limits = if device == Device::Cpu { Self::CPU } else { Self::GPU };
        if are_tiny { Self { tasks: limits.tasks.min(Self::TINY.tasks), ..Self::TINY } } else { limits }
    }
}
