//! A tensor that grows in place.

use opforge_kernels::layout::Dims;
use opforge_kernels::memory::Account;

use crate::{Result, Tensor, ensure};

/// Tensors joined along one dimension as they arrive, such as the keys or values of attention in generation.
///
/// An append writes only the new items, into room that doubles when it runs out. No tensor ever changes, so drop what
/// one append returned before the next: while it lives, the cache has to move to a copy.
///
/// ```
/// use opforge::Tensor;
/// use opforge::nn::Cache;
///
/// let mut keys = Cache::new(0);
/// keys.append(&Tensor::vector(&[1.0_f32, 2.0])?)?;
/// assert_eq!(keys.append(&Tensor::vector(&[3.0_f32])?)?.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), opforge::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cache {
    dim: i64,
    len: usize,
    capacity: usize,
    /// Its items from `len` on are unspecified.
    room: Option<Tensor>,
}

impl Cache {
    /// An empty one, which grows along `dim`. The first append settles its other sizes, its dtype and its device.
    pub fn new(dim: i64) -> Self {
        Self::with_capacity(dim, 0)
    }

    /// The same, but the first append makes room for this many items.
    pub fn with_capacity(dim: i64, capacity: usize) -> Self {
        Self { dim, len: 0, capacity, room: None }
    }

    /// The number of items along its dimension.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Forgets all but the first `len` items, and keeps the room.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Adds the items of `new`, and returns a view of all.
    ///
    /// # Errors
    /// If `new` does not go with the earlier items, or wants a gradient, which a cache would cut. Nothing changes then.
    pub fn append(&mut self, new: &Tensor) -> Result<Tensor> {
        ensure!(!new.requires_grad(), Autograd, "a cache passes no gradient; append under `no_grad`, or use `cat`");
        ensure!(new.ndim() > 0, Shape, "a cache cannot grow by a 0-d tensor");
        let dim = new.meta().axis(self.dim)?;
        let (start, end) = (self.len, self.len.saturating_add(new.shape()[dim]));
        self.check_fit(new, dim)?;
        let has_room =
            self.room.as_mut().is_some_and(|room| room.shape()[dim] >= end && room.unshared_buffer().is_some());
        if !has_room {
            self.room = Some(self.moved_to_room_for(end, new, dim)?);
        }
        let room = self.room.as_mut().expect("it was there, or has been made");
        write_at(room, dim, start, new)?;
        self.len = end;
        Ok(room.with_layout(room.layout().narrowed(dim, 0, end)?))
    }

    fn check_fit(&self, new: &Tensor, dim: usize) -> Result<()> {
        let Some(room) = &self.room else { return Ok(()) };
        let fits =
            room.ndim() == new.ndim() && (0..new.ndim()).all(|at| at == dim || room.shape()[at] == new.shape()[at]);
        ensure!(fits, Shape, "{:?} cannot join a cache of {:?} along dimension {dim}", new.meta(), room.meta());
        ensure!(room.dtype() == new.dtype(), DType, "{:?} cannot join a cache of {}", new.meta(), room.dtype());
        ensure!(
            room.device() == new.device(),
            Device,
            "a tensor on {} cannot join a cache on {}",
            new.device(),
            room.device()
        );
        Ok(())
    }

    fn moved_to_room_for(&self, len: usize, like: &Tensor, dim: usize) -> Result<Tensor> {
        let (mut shape, own) =
            (Dims::from_slice(like.shape()), self.room.as_ref().map_or(self.capacity, |room| room.shape()[dim]));
        shape[dim] = if len <= own { own } else { len.max(own.saturating_mul(2)) };
        let mut room = Tensor::allocate_on(like.device(), &shape, like.dtype(), Account::Activations)?;
        if let Some(old) = &self.room {
            write_at(&mut room, dim, 0, &old.with_layout(old.layout().narrowed(dim, 0, self.len)?))?;
        }
        Ok(room)
    }
}

fn write_at(room: &mut Tensor, dim: usize, start: usize, items: &Tensor) -> Result<()> {
    let place = room.layout().narrowed(dim, start, items.shape()[dim])?;
    items.copy_into(room.unshared_buffer().expect("the caller made sure"), items.dtype(), &place)
}
