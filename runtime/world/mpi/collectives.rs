//! A group's sums and broadcasts. One runs at a time, and frames go on flowing meanwhile.

use std::mem::ManuallyDrop;
use std::ops::AddAssign;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use bytemuck::Pod;
use mpi::request::{Request, StaticScope};
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use opforge_kernels::memory::{Account, Buffer};

use super::{Job, PAUSES};
use crate::world::message::Topic;
use crate::world::switchboard::Collective;
use crate::world::{Event, Switchboard};
use crate::{DType, Result, Tensor};

type Pending = Request<'static, [u8]>;

impl Job {
    /// MPI has only a blocking way to do this. All ranks have just met, but one may have given up waiting for that.
    pub(super) fn split(&mut self, number: usize, board: &Switchboard) {
        let (done, watchdog) = channel::<()>();
        let (rank, timeout) = (self.rank(), board.timeout);
        std::thread::spawn(move || {
            if watchdog.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                eprintln!("error: rank {rank}: timed out after waiting {timeout:?} for the ranks to form groups");
                std::process::exit(1);
            }
        });
        self.group = self.world.split_by_color(Color::with_value(number as i32)).map(ManuallyDrop::new);
        drop(done);
        drop(board.send(rank, rank, Topic::Collective, ().into(), Vec::new()));
    }

    pub(super) fn collective(
        &mut self,
        kind: Collective,
        tensor: Tensor,
        later: &Receiver<Event>,
        board: &Switchboard,
    ) {
        let (layout, dtype, rank) = (tensor.layout().clone(), tensor.dtype(), self.rank());
        let result = match kind {
            Collective::Sum => self.sum(tensor.into_buffer(), dtype, later, board),
            Collective::Broadcast(root) => self
                .transfer([tensor.into_buffer()], later, board, |group, [bytes]| {
                    group.process_at_rank(root as i32).immediate_broadcast_into(StaticScope, bytes)
                })
                .map(|[buffer]| buffer),
        };
        let deliver = |buffer| {
            board.send(rank, rank, Topic::Collective, ().into(), vec![Some(Tensor::from_buffer(buffer, layout, dtype))])
        };
        if let Err(error) = result.and_then(deliver) {
            board.fail(rank, error);
        }
    }

    /// As a summation does it from member to member.
    fn sum(&mut self, own: Buffer, dtype: DType, later: &Receiver<Event>, board: &Switchboard) -> Result<Buffer> {
        let slice = own.len() / self.group.as_ref().expect("the ranks have split").size() as usize;
        let terms = Buffer::new(own.len(), Account::State)?;
        let [own, mut terms] = self.transfer([own, terms], later, board, |group, [own, terms]| {
            group.immediate_all_to_all_into(StaticScope, own, terms)
        })?;
        let (sum, rest) = terms.as_mut_slice::<u8>().split_at_mut(slice);
        rest.chunks(slice)
            .for_each(|term| if dtype == DType::F64 { add::<f64>(sum, term) } else { add::<f32>(sum, term) });
        let [_, sums] = self.transfer([terms, own], later, board, |group, [terms, sums]| {
            group.immediate_all_gather_into(StaticScope, &terms[..slice], sums)
        })?;
        Ok(sums)
    }

    /// Lends MPI some buffers for one collective. That cannot be called off, so if the run fails, MPI keeps them.
    fn transfer<const N: usize>(
        &mut self,
        buffers: [Buffer; N],
        later: &Receiver<Event>,
        board: &Switchboard,
        start: impl FnOnce(&SimpleCommunicator, [&'static mut [u8]; N]) -> Pending,
    ) -> Result<[Buffer; N]> {
        let lent = Box::into_raw(Box::new(buffers));
        // SAFETY: the box is taken back only below, once the one request that has these slices has ended.
        #[allow(unsafe_code)]
        let slices = unsafe { &mut *lent }.each_mut().map(Buffer::as_mut_slice);
        let mut request = start(self.group.as_ref().expect("the ranks have split"), slices);
        while let Err(pending) = request.test() {
            request = pending;
            // The rank waits for the result, and it is the rank that times out.
            if let Err(cause) = board.check() {
                std::mem::forget(request);
                return Err(cause);
            }
            if !self.receive(board) {
                match later.recv_timeout(PAUSES[0]) {
                    Ok(Event::Frame(to, frame)) => self.send(to, &frame, board),
                    Ok(event) => self.backlog.push_back(event),
                    Err(_) => {}
                }
            }
        }
        // SAFETY: it came from `into_raw`, and MPI is done with it.
        #[allow(unsafe_code)]
        Ok(*unsafe { Box::from_raw(lent) })
    }
}

fn add<F: Pod + AddAssign>(sum: &mut [u8], term: &[u8]) {
    let pairs = bytemuck::cast_slice_mut::<u8, F>(sum).iter_mut().zip(bytemuck::cast_slice::<u8, F>(term));
    pairs.for_each(|(sum, &term)| *sum += term);
}
