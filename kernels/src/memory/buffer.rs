//! A block of bytes that is charged to a ledger for as long as it lives.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;

use super::foreign::{Loan, Vector, wants_vectors};
use super::ledger::{Account, Charge, Ledger};
use super::limit::Room;
use super::pool;
use crate::{Device, Error, Result, cuda};

const INLINE_WORDS: usize = 8;
const CACHE_LINE: usize = 64;

/// Memory for the elements of a tensor, or for a kernel's scratch.
pub struct Buffer {
    block: Block,
    len: usize,
    charge: Mutex<Option<(Charge, Room)>>,
}

/// Aligned as other frameworks expect of any tensor.
#[repr(align(16))]
struct InlineWords([u64; INLINE_WORDS]);

enum Block {
    Inline(InlineWords),
    /// The data begins at word `start`, on a cache line.
    Heap {
        words: Vec<u64>,
        start: usize,
    },
    Pooled(memmap2::MmapMut),
    Vector(Vector),
    Lent(Loan),
    /// The address is 0 if there are no bytes.
    Gpu {
        device: Device,
        address: u64,
    },
}

impl Buffer {
    /// `len` bytes with unspecified values, charged to the current ledger.
    pub fn new(len: usize, account: Account) -> Result<Self> {
        Self::allocate(len, account).map(|(buffer, _)| buffer)
    }

    /// As [`Buffer::new`], but filled with zeros.
    pub fn zeroed(len: usize, account: Account) -> Result<Self> {
        let (mut buffer, zeroed) = Self::allocate(len, account)?;
        if !zeroed {
            crate::parallel::for_each(len / 8, buffer.as_mut_slice::<u8>().chunks_mut(1 << 20), |chunk| chunk.fill(0));
        }
        Ok(buffer)
    }

    /// As [`Buffer::new`], on any device.
    #[inline]
    pub fn on(device: Device, len: usize, account: Account) -> Result<Self> {
        if device == Device::Cpu { Self::new(len, account) } else { Self::on_gpu(device, len, account) }
    }

    /// As [`Buffer::zeroed`], on any device.
    pub fn zeroed_on(device: Device, len: usize, account: Account) -> Result<Self> {
        if device == Device::Cpu {
            return Self::zeroed(len, account);
        }
        let buffer = Self::on_gpu(device, len, account)?;
        if len > 0 {
            cuda::gpu(device)?.clear(buffer.address(), len)?;
        }
        Ok(buffer)
    }

    fn on_gpu(device: Device, len: usize, account: Account) -> Result<Self> {
        let (gpu, room) = (cuda::gpu(device)?, room_for(len, account)?);
        let block = Block::Gpu { device, address: if len == 0 { 0 } else { gpu.allocate(len)? } };
        Ok(Self::charged(block, len, account, room))
    }

    fn charged(block: Block, len: usize, account: Account, room: Room) -> Self {
        let charge = Charge::new(Ledger::current(), account, block.device(), len);
        Self { block, len, charge: Mutex::new(Some((charge, room))) }
    }

    /// One Rust number on its way into a kernel, which counts as no memory.
    #[inline]
    pub fn uncharged(word: u64) -> Self {
        Self { block: Block::Inline(InlineWords([word; INLINE_WORDS])), len: 8, charge: Mutex::new(None) }
    }

    /// Another framework's memory, which counts as none of ours.
    pub fn lent(loan: Loan) -> Self {
        Self { len: loan.len, block: Block::Lent(loan), charge: Mutex::new(None) }
    }

    /// On the meta device, where it counts as no memory.
    pub fn hollow(len: usize) -> Self {
        Self { block: Block::Gpu { device: Device::Meta, address: 0 }, len, charge: Mutex::new(None) }
    }

    /// Zeros for a tensor on the CPU, if it is one that [`in_vectors`](super::in_vectors) applies to.
    #[inline]
    pub fn vector(count: usize, element_size: usize, account: Account) -> Option<Result<Self>> {
        let len = count * element_size;
        (len >= pool::MIN_BYTES && wants_vectors()).then(|| {
            let room = room_for(len, account)?;
            let vector = Vector::zeroed(count, element_size).ok_or(Error::OutOfMemory(len))?;
            Ok(Self::charged(Block::Vector(vector), len, account, room))
        })
    }

    /// Its bytes as a vector, which is a copy unless it is one already. It must be on the CPU.
    pub fn into_vec<T: Pod>(mut self) -> Vec<T> {
        let taken = if let Block::Vector(vector) = &mut self.block { vector.take() } else { None };
        taken.unwrap_or_else(|| self.as_slice().to_vec())
    }

    fn allocate(len: usize, account: Account) -> Result<(Self, bool)> {
        let room = room_for(len, account)?;
        let (block, zeroed) = if len <= INLINE_WORDS * 8 {
            (Block::Inline(InlineWords([0; INLINE_WORDS])), true)
        } else if len < pool::MIN_BYTES {
            let words = vec![0; len.div_ceil(8) + CACHE_LINE / 8 - 1];
            let start = words.as_ptr().addr().wrapping_neg() % CACHE_LINE / 8;
            (Block::Heap { words, start }, true)
        } else {
            let (pages, zeroed) = pool::take(len).ok_or(Error::OutOfMemory(len))?;
            (Block::Pooled(pages), zeroed)
        };
        Ok((Self::charged(block, len, account, room), zeroed))
    }

    /// The bytes that it is charged for, when it is.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether another framework owns it, so that it must never be written.
    #[inline]
    pub fn is_lent(&self) -> bool {
        matches!(self.block, Block::Lent(_))
    }

    /// Whose memory it is.
    #[inline]
    pub fn device(&self) -> Device {
        self.block.device()
    }

    /// Where it starts on its GPU. It must be on one.
    pub fn address(&self) -> u64 {
        match &self.block {
            Block::Gpu { address, .. } => *address,
            Block::Lent(loan) if loan.device != Device::Cpu => loan.address as u64,
            _ => unreachable!("a GPU is given only its own buffers"),
        }
    }

    /// Its bytes as values of a type whose size divides its length. It must be on the CPU.
    #[inline]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        let words = match &self.block {
            Block::Inline(words) => &words.0,
            Block::Heap { words, start } => &words[*start..],
            Block::Vector(vector) => return bytemuck::cast_slice(vector.bytes()),
            Block::Lent(loan) => return bytemuck::cast_slice(loan.bytes()),
            Block::Pooled(pages) => bytemuck::cast_slice(pages),
            Block::Gpu { .. } => unreachable!("the host is given only its own buffers"),
        };
        &bytemuck::cast_slice(words)[..self.len / size_of::<T>()]
    }

    /// As [`Buffer::as_slice`], for writing.
    #[inline]
    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        let words = match &mut self.block {
            Block::Inline(words) => &mut words.0,
            Block::Heap { words, start } => &mut words[*start..],
            Block::Vector(vector) => return bytemuck::cast_slice_mut(vector.bytes_mut()),
            Block::Lent(_) => unreachable!("lent memory is only read"),
            Block::Pooled(pages) => bytemuck::cast_slice_mut(pages),
            Block::Gpu { .. } => unreachable!("the host is given only its own buffers"),
        };
        &mut bytemuck::cast_slice_mut(words)[..self.len / size_of::<T>()]
    }

    /// What it counts as, if anything.
    pub fn account(&self) -> Option<Account> {
        self.charge().as_ref().map(|(charge, _)| charge.account)
    }

    /// Whether it is charged just as a new activation on this thread would be, so that it can stand in for one.
    pub fn is_current_activation(&mut self) -> bool {
        let charge = self.charge.get_mut().unwrap_or_else(PoisonError::into_inner);
        charge.as_ref().is_some_and(|(charge, room)| {
            charge.account == Account::Activations && charge.ledger.is_current() && room.is_current()
        })
    }

    /// Has it count as state from now on, in the same ledger.
    pub fn recharge_as_state(&self) {
        let mut charge = self.charge();
        *charge = charge.take().map(|(old, _)| {
            (Charge::new(old.ledger.clone(), Account::State, self.device(), self.len), Room::default())
        });
    }

    /// Moves an activation's charge to another ledger and out of any limit, as when it leaves for another thread.
    pub fn recharge_to(&self, ledger: &Ledger) {
        let mut charge = self.charge();
        if charge.take_if(|(old, _)| old.account == Account::Activations).is_some() {
            *charge =
                Some((Charge::new(ledger.clone(), Account::Activations, self.device(), self.len), Room::default()));
        }
    }

    /// Moves an activation's charge to this thread's ledger and limit, as when it arrives from another thread.
    pub fn recharge_here(&self) -> Result<()> {
        // The old charge goes first, or a shared ancestor would see a peak that never was.
        if self.charge().take_if(|(old, _)| old.account == Account::Activations).is_none() {
            return Ok(());
        }
        let room = Room::make(self.len)?;
        *self.charge() = Some((Charge::new(Ledger::current(), Account::Activations, self.device(), self.len), room));
        Ok(())
    }

    fn charge(&self) -> MutexGuard<'_, Option<(Charge, Room)>> {
        self.charge.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Block {
    #[inline]
    fn device(&self) -> Device {
        if let Self::Gpu { device, .. } | Self::Lent(Loan { device, .. }) = *self { device } else { Device::Cpu }
    }
}

fn room_for(len: usize, account: Account) -> Result<Room> {
    if account == Account::Activations { Room::make(len) } else { Ok(Room::default()) }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Block::Inline(_) = self.block {
            return;
        }
        match std::mem::replace(&mut self.block, Block::Heap { words: Vec::new(), start: 0 }) {
            Block::Pooled(pages) => pool::give_back(pages),
            Block::Gpu { device, address: address @ 1.. } if let Ok(gpu) = cuda::gpu(device) => gpu.free(address),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_count_in_every_enclosing_ledger_until_freed() {
        let outer = Ledger::default();
        let inner = outer.child();
        let buffer = inner.scope(|| Buffer::new(100, Account::Activations)).unwrap();
        assert_eq!([inner.live(Account::Activations), outer.live(Account::Activations)], [100, 100]);
        outer.scope(|| buffer.recharge_here()).unwrap();
        buffer.recharge_as_state();
        assert_eq!([inner.live(Account::Activations), outer.live(Account::State)], [0, 100]);
        drop(buffer);
        assert_eq!([outer.live(Account::State), outer.peak()], [0, 100]);
    }

    #[test]
    fn a_recycled_buffer_is_zeroed_on_request() {
        Buffer::new(1 << 20, Account::State).unwrap().as_mut_slice::<u8>().fill(7);
        assert!(Buffer::zeroed(1 << 20, Account::State).unwrap().as_slice::<u8>().iter().all(|&byte| byte == 0));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for len in [1 << 50, isize::MAX as usize, usize::MAX] {
            assert_eq!(Buffer::new(len, Account::State).err(), Some(Error::OutOfMemory(len)));
        }
    }
}
