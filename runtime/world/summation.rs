//! Adds up a list of tensors over a group, a bucket at a time, so that it can start before the last are known.
//!
//! Each member adds up one slice of a bucket, in the order of the members, and hands that to all. So all get the same
//! bits on either transport, which MPI's own all-reduce does not promise, and the bytes sent are those of a ring.

use std::collections::VecDeque;
use std::ops::Range;

use opforge_kernels::Scalar;
use opforge_kernels::layout::Layout;
use opforge_kernels::memory::Account;

use super::group::expect;
use super::message::Topic;
use super::switchboard::{Collective, Event};
use super::{Group, Mailbox};
use crate::{DType, Device, Meta, Result, Tensor};

/// One bucket travels while the next is made ready.
const MAX_IN_FLIGHT: usize = 2;
const WHAT: &str = "a sum of gradients";

pub(crate) struct Summation {
    group: Group,
    terms: Vec<Term>,
    /// How many terms have been given.
    given: usize,
    planned: VecDeque<Bucket>,
    in_flight: VecDeque<(Bucket, Stage)>,
}

struct Term {
    meta: Meta,
    device: Device,
    /// Contiguous. It becomes the sum, piece by piece.
    values: Option<Tensor>,
    is_absent: bool,
}

struct Bucket {
    dtype: DType,
    /// Each is a term and some of its elements. They lie one after another.
    pieces: Vec<(usize, Range<usize>)>,
    len: usize,
}

enum Stage {
    /// With this member's slice of its own bucket.
    AwaitingTerms(Tensor),
    /// With this member's slice of the sum.
    AwaitingSums(Tensor),
    InCollective,
}

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    None,
    Full,
}

impl Summation {
    /// For terms of these forms, which must be the same on every member but for their devices.
    pub(crate) fn new(group: Group, forms: impl IntoIterator<Item = (Meta, Device)>, bucket_bytes: usize) -> Self {
        let term = |(meta, device)| Term { meta, device, values: None, is_absent: false };
        let (terms, mut planned) = (forms.into_iter().map(term).collect::<Vec<_>>(), VecDeque::<Bucket>::new());
        for (at, Term { meta, .. }) in terms.iter().enumerate().filter(|_| group.len() > 1) {
            let (dtype, room, mut start) = (meta.dtype(), (bucket_bytes / meta.dtype().size()).max(1), 0);
            while start < meta.numel() {
                match planned.back_mut().filter(|bucket| bucket.dtype == dtype && bucket.len < room) {
                    Some(bucket) => {
                        let len = (room - bucket.len).min(meta.numel() - start);
                        bucket.pieces.push((at, start..start + len));
                        (bucket.len, start) = (bucket.len + len, start + len);
                    }
                    None => planned.push_back(Bucket { dtype, pieces: Vec::new(), len: 0 }),
                }
            }
        }
        Self { group, terms, given: 0, planned, in_flight: VecDeque::new() }
    }

    /// How many terms have been given.
    pub(crate) fn given(&self) -> usize {
        self.given
    }

    /// Gives the next term, which counts as zeros if it is absent.
    pub(crate) fn give(&mut self, values: Option<Tensor>) {
        let term = &mut self.terms[self.given];
        (term.is_absent, term.values, self.given) = (values.is_none(), values, self.given + 1);
    }

    /// Does all that can be done without waiting.
    pub(crate) fn advance(&mut self, mailbox: &mut Mailbox) -> Result<()> {
        self.work(mailbox, Patience::None)
    }

    /// The sums, once all terms have been given. One is absent if it was on every member.
    pub(crate) fn finish(mut self, mailbox: &mut Mailbox) -> Result<Vec<Option<Tensor>>> {
        self.work(mailbox, Patience::Full)?;
        let absent: Vec<_> = (0..self.terms.len()).filter(|&at| self.terms[at].is_absent).collect();
        let lists = self.group.meet(mailbox, "add up gradients", absent)?;
        let sum = |(at, term): (usize, Term)| match lists.iter().all(|absent| absent.binary_search(&at).is_ok()) {
            true => Ok(None),
            // Only one with no elements has been in no bucket.
            false => term.values.map_or_else(|| blank(&term.meta, term.device), Ok).map(Some),
        };
        self.terms.into_iter().enumerate().map(sum).collect()
    }

    fn work(&mut self, mailbox: &mut Mailbox, patience: Patience) -> Result<()> {
        loop {
            while self.in_flight.len() < MAX_IN_FLIGHT
                && let Some(bucket) = self.planned.pop_front_if(|it| it.pieces.iter().all(|(at, _)| *at < self.given))
            {
                let stage = self.start(mailbox, &bucket)?;
                self.in_flight.push_back((bucket, stage));
            }
            // Slices are added up in order, and as early as can be, since the other members wait for them.
            for at in 0..self.in_flight.len() {
                if let Stage::AwaitingTerms(own) = &self.in_flight[at].1 {
                    if !self.may_receive(mailbox, Topic::Terms, if at == 0 { patience } else { Patience::None })? {
                        break;
                    }
                    self.in_flight[at].1 = Stage::AwaitingSums(self.add_up(mailbox, own)?);
                }
            }
            let can_end = match self.in_flight.front() {
                Some((_, Stage::AwaitingSums(_))) => self.may_receive(mailbox, Topic::Sums, patience)?,
                Some((_, Stage::InCollective)) => {
                    patience == Patience::Full || mailbox.has(mailbox.rank, Topic::Collective)?
                }
                Some((_, Stage::AwaitingTerms(_))) | None => false,
            };
            let Some((bucket, stage)) = self.in_flight.pop_front_if(|_| can_end) else { return Ok(()) };
            self.end(mailbox, &bucket, stage)?;
        }
    }

    fn may_receive(&self, mailbox: &mut Mailbox, topic: Topic, patience: Patience) -> Result<bool> {
        Ok(patience == Patience::Full
            || self
                .group
                .others()
                .try_fold(true, |all, from| Ok::<_, crate::Error>(all && mailbox.has(from, topic)?))?)
    }

    fn device_of(&self, bucket: &Bucket) -> Device {
        if self.group.has_collectives { Device::Cpu } else { self.terms[bucket.pieces[0].0].device }
    }

    fn start(&self, mailbox: &Mailbox, bucket: &Bucket) -> Result<Stage> {
        let (members, device) = (&self.group.members, self.device_of(bucket));
        let (slice, mut start) = (bucket.len.div_ceil(members.len()), 0);
        let mut packed = blank(&Meta::new(&[slice * members.len()], bucket.dtype), device)?;
        let zero = device.scope(|| Tensor::filled(&[], bucket.dtype, Scalar::Int(0), Account::State))?;
        let pieces = bucket
            .pieces
            .iter()
            .map(|(at, range)| (self.terms[*at].values.as_ref().filter(|_| !self.terms[*at].is_absent), range.clone()));
        for (values, range) in pieces.chain([(None, bucket.len..packed.numel())]) {
            let source = match values {
                Some(values) => flat(values, range.clone())?,
                None => zero.restrided(&[range.len()], &[0], 0)?,
            };
            copy(&source, &mut packed, start)?;
            start += range.len();
        }
        if self.group.has_collectives {
            mailbox.board.notify(Event::Collective(Collective::Sum, packed));
            return Ok(Stage::InCollective);
        }
        let slice_for = |place: usize| flat(&packed, place * slice..(place + 1) * slice);
        for (place, &to) in members.iter().enumerate().filter(|&(place, _)| place != self.group.own) {
            mailbox.send(to, Topic::Terms, (), vec![Some(slice_for(place)?)])?;
        }
        slice_for(self.group.own).map(Stage::AwaitingTerms)
    }

    /// Each member's tensor on a topic, with `own` in this one's place.
    fn gather(&self, mailbox: &mut Mailbox, topic: Topic, own: &Tensor) -> Result<Vec<Tensor>> {
        let receive = |from| {
            let theirs = own.device().scope(|| mailbox.receive_tensor(from, topic, WHAT))?;
            expect(&theirs, &own.meta()).map(|()| theirs)
        };
        let mut all = self.group.others().map(receive).collect::<Result<Vec<_>>>()?;
        all.insert(self.group.own, own.clone());
        Ok(all)
    }

    fn add_up(&self, mailbox: &mut Mailbox, own: &Tensor) -> Result<Tensor> {
        let mut terms = self.gather(mailbox, Topic::Terms, own)?.into_iter();
        let mut sum = terms.next().expect("a group has a member");
        terms.try_for_each(|term| sum.add_in_place(&term))?;
        self.group.others().try_for_each(|to| mailbox.send(to, Topic::Sums, (), vec![Some(sum.clone())]))?;
        Ok(sum)
    }

    fn end(&mut self, mailbox: &mut Mailbox, bucket: &Bucket, stage: Stage) -> Result<()> {
        let slices = match stage {
            Stage::AwaitingSums(own) => self.gather(mailbox, Topic::Sums, &own)?,
            _ => vec![Device::Cpu.scope(|| self.group.await_collective(mailbox, WHAT))?],
        };
        let (slice, mut start) = (slices[0].numel(), 0);
        for (at, mut range) in bucket.pieces.iter().cloned() {
            let Term { meta, device, values, .. } = &mut self.terms[at];
            let values = match values {
                Some(values) => values,
                none => none.insert(blank(meta, *device)?),
            };
            while !range.is_empty() {
                let (first, len) = (start % slice, range.len().min(slice - start % slice));
                copy(&flat(&slices[start / slice], first..first + len)?, values, range.start)?;
                (start, range.start) = (start + len, range.start + len);
            }
        }
        Ok(())
    }
}

fn blank(meta: &Meta, device: Device) -> Result<Tensor> {
    Tensor::allocate_on(device, meta.shape(), meta.dtype(), Account::State)
}

/// Some elements of a contiguous tensor.
fn flat(tensor: &Tensor, range: Range<usize>) -> Result<Tensor> {
    tensor.restrided(&[range.len()], &[1], range.start)
}

/// Writes a vector over the elements of a contiguous tensor from `start` on.
fn copy(source: &Tensor, target: &mut Tensor, start: usize) -> Result<()> {
    let (source, dtype) = (source.moved_as(target.device(), Account::State)?, target.dtype());
    source.copy_into(target.unshare()?, dtype, &Layout::strided(source.shape(), &[1], start)?)
}
