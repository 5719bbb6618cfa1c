//! Some ranks that do things together: all of them, one pipeline, the holders of a tied weight, or replicas.

use opforge_kernels::memory::Account;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Mailbox;
use super::message::{Topic, malformed};
use super::switchboard::{Collective, Event};
use crate::{DType, Device, Meta, Result, Tensor, ensure};

/// The most bytes of a tensor that one collective broadcasts.
const PIECE: usize = 8 << 20;

/// Every member must do the same things with it, in the same order.
#[derive(Clone)]
pub(crate) struct Group {
    /// In order.
    pub(super) members: Vec<usize>,
    /// This rank's place among them.
    pub(super) own: usize,
    /// Whether tensors go by MPI's collectives, and not from member to member.
    pub(super) has_collectives: bool,
}

impl Group {
    /// The mailbox's rank must be among the members.
    pub(crate) fn new(mailbox: &Mailbox, members: impl IntoIterator<Item = usize>) -> Self {
        let members: Vec<_> = members.into_iter().collect();
        let own = members.iter().position(|&member| member == mailbox.rank).expect("a rank is in its own groups");
        Self { members, own, has_collectives: false }
    }

    /// Where it spans processes, has it use collectives. Every rank must do that for one group, after all have met.
    pub(crate) fn with_collectives(mut self, mailbox: &mut Mailbox) -> Result<Self> {
        self.has_collectives = self.members.iter().any(|&member| !mailbox.board.is_local(member));
        if self.has_collectives {
            mailbox.board.notify(Event::Split(self.members[0]));
            // An error before it is done would cancel it, and leave the others blocked in it.
            mailbox.receive::<()>(mailbox.rank, Topic::Collective, "the ranks to form groups")?;
        }
        Ok(self)
    }

    pub(crate) fn members(&self) -> &[usize] {
        &self.members
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    /// This rank's place among the members.
    pub(crate) fn own(&self) -> usize {
        self.own
    }

    pub(crate) fn others(&self) -> impl Iterator<Item = usize> {
        self.members.iter().copied().filter(|&member| member != self.members[self.own])
    }

    /// Waits until every member has come to do the same thing, and returns what each has brought.
    pub(crate) fn meet<T: Serialize + DeserializeOwned>(
        &self,
        mailbox: &mut Mailbox,
        purpose: &str,
        own: T,
    ) -> Result<Vec<T>> {
        self.others().try_for_each(|to| mailbox.send(to, Topic::Meeting, (purpose, &own), Vec::new()))?;
        let rank = mailbox.rank;
        let hear = |from| {
            let ((theirs, brought), _): ((String, Value), _) =
                mailbox.receive(from, Topic::Meeting, format_args!("its call to {purpose}"))?;
            ensure!(
                theirs == purpose,
                Pipeline,
                "ranks disagree: rank {rank} wants to {purpose}, but rank {from} to {theirs}"
            );
            serde_json::from_value(brought).map_err(malformed)
        };
        let mut all = self.others().map(hear).collect::<Result<Vec<T>>>()?;
        all.insert(self.own, own);
        Ok(all)
    }

    /// Gives each other member a copy of the tensor of the one at place `root`, with the form and device of its own.
    pub(crate) fn broadcast(
        &self,
        mailbox: &mut Mailbox,
        root: usize,
        own: &Tensor,
        what: &str,
    ) -> Result<Option<Tensor>> {
        if self.has_collectives {
            return self.broadcast_in_pieces(mailbox, root, own, what);
        }
        if self.own == root {
            return self
                .others()
                .try_for_each(|to| mailbox.send(to, Topic::State, (), vec![Some(own.clone())]))
                .map(|()| None);
        }
        let mut theirs = own.device().scope(|| mailbox.receive_tensor(self.members[root], Topic::State, what))?;
        expect(&theirs, &own.meta())?;
        theirs.unshare()?;
        Ok(Some(theirs))
    }

    fn broadcast_in_pieces(
        &self,
        mailbox: &mut Mailbox,
        root: usize,
        own: &Tensor,
        what: &str,
    ) -> Result<Option<Tensor>> {
        let mut exchange = |len: usize, fill: &dyn Fn(&mut [u8])| {
            let mut piece = Tensor::allocate_on(Device::Cpu, &[len], DType::U8, Account::State)?;
            fill(piece.unshare()?.as_mut_slice());
            mailbox.board.notify(Event::Collective(Collective::Broadcast(root), piece));
            Device::Cpu.scope(|| self.await_collective(mailbox, what))
        };
        if self.own == root {
            let send = |piece: &[u8]| exchange(piece.len(), &|to| to.copy_from_slice(piece)).map(drop);
            return own.with_bytes(|bytes| bytes.chunks(PIECE).try_for_each(send))?.map(|()| None);
        }
        let receive =
            |piece: &mut [u8]| exchange(piece.len(), &|_| {})?.with_bytes(|bytes| piece.copy_from_slice(bytes));
        let fill = |bytes: &mut [u8]| bytes.chunks_mut(PIECE).try_for_each(receive);
        own.device().scope(|| Tensor::from_bytes(&own.meta(), Account::State, fill)).map(Some)
    }

    /// The result of the oldest collective that has been asked for, on the current device.
    pub(super) fn await_collective(&self, mailbox: &mut Mailbox, what: &str) -> Result<Tensor> {
        mailbox.await_message((mailbox.rank, Topic::Collective), &Vec::from_iter(self.others()), &what)?.into_tensor()
    }
}

pub(super) fn expect(tensor: &Tensor, meta: &Meta) -> Result<()> {
    let found = tensor.meta();
    if found == *meta { Ok(()) } else { Err(malformed(format_args!("it has {found:?} in place of {meta:?}"))) }
}
