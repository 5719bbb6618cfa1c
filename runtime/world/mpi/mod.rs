//! One rank in each process of an MPI job.
//!
//! Only the thread that started MPI calls it, and during a run only in ways that return at once. Every process receives
//! all the time, so a send ends soon whatever its receiver's rank is doing.

mod collectives;
mod lease;

use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

pub(super) use lease::Lease;
use mpi::Tag;
use mpi::request::{self, LocalScope, Request};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Equivalence, Source};

use super::message::{Message, Topic};
use super::{Crew, Event, Switchboard, Transport};
use crate::{Error, ErrorKind, Result, ensure};

/// MPI counts in 32 bits, so a frame goes in pieces. The first piece that is shorter than this is its last.
const PIECE: usize = 1 << 26;
/// The bounds of the pause between polls, which grows while nothing arrives.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_micros(400)];
/// Every implementation has this many tags.
const TAGS: Tag = 1 << 15;

/// Its communicators are freed only while MPI runs and all is well, so never by a drop.
struct Job {
    /// A duplicate of `COMM_WORLD`, whose messages are ours alone.
    world: ManuallyDrop<SimpleCommunicator>,
    /// Those with which this rank does collectives in this run.
    group: Option<ManuallyDrop<SimpleCommunicator>>,
    /// What the rank has asked for during a collective, and must follow that.
    backlog: VecDeque<Event>,
    /// Numbers the runs, since a peer may begin the next before this process has ended the last.
    tag: Tag,
    /// Set from the start of a run until it has succeeded.
    unfinished: bool,
    /// From each rank, the pieces so far of its next frame.
    arriving: Vec<Vec<u8>>,
    pause: Duration,
    /// How many peers have said that the run has failed, which is the last that each sends.
    farewells: usize,
}

impl Job {
    fn new() -> Self {
        let world = ManuallyDrop::new(SimpleCommunicator::world().duplicate());
        let (arriving, backlog) = (vec![Vec::new(); world.size() as usize], VecDeque::new());
        Self { world, group: None, backlog, tag: 0, unfinished: false, arriving, pause: PAUSES[0], farewells: 0 }
    }

    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn send(&mut self, to: usize, frame: &[u8], board: &Switchboard) {
        let ending: Option<&[u8]> = frame.len().is_multiple_of(PIECE).then_some(&[]);
        for piece in frame.chunks(PIECE).chain(ending) {
            request::scope(|scope| {
                let transfer = self.world.process_at_rank(to as i32).immediate_send_with_tag(scope, piece, self.tag);
                self.complete(transfer, to, board, |job| job.receive(board));
            });
        }
        self.pause = PAUSES[0];
    }

    /// Receives one piece, if one is waiting.
    fn receive(&mut self, board: &Switchboard) -> bool {
        let Some((piece, status)) = self.world.any_process().immediate_matched_probe_with_tag(self.tag) else {
            return false;
        };
        let (from, len) = (status.source_rank() as usize, status.count(u8::equivalent_datatype()).max(0) as usize);
        let mut frame = std::mem::take(&mut self.arriving[from]);
        let start = frame.len();
        frame.resize(start + len, 0);
        request::scope(|scope| {
            self.complete(piece.immediate_matched_receive_into(scope, &mut frame[start..]), from, board, |_| false);
        });
        if len == PIECE {
            self.arriving[from] = frame;
            return true;
        }
        if frame.is_empty() {
            self.farewells += 1;
            board.raise(Error::new(
                ErrorKind::Pipeline,
                format_args!("rank {from} has ended without beginning this run"),
            ));
            return true;
        }
        match Message::decode(frame) {
            Ok(Message { topic: Topic::Failure, note, .. }) => {
                self.farewells += 1;
                board.raise(Error::new(ErrorKind::Pipeline, note.as_str().unwrap_or("another rank has failed")));
            }
            Ok(message) => board.deliver(from, self.rank(), message),
            Err(error) => drop(board.fail(self.rank(), error.context(format_args!("from rank {from}")))),
        }
        true
    }

    /// Waits for a transfer, doing other work `meanwhile`. MPI holds the buffer, so the only way to give up on a peer
    /// that has stopped is to end the job.
    fn complete<'a>(
        &mut self,
        mut transfer: Request<'a, [u8], &LocalScope<'a>>,
        peer: usize,
        board: &Switchboard,
        meanwhile: impl Fn(&mut Self) -> bool,
    ) {
        let started = Instant::now();
        while let Err(pending) = transfer.test() {
            transfer = pending;
            if let Some(cause) = board.overdue() {
                eprintln!("error: {cause}");
                self.world.abort(1);
            }
            if started.elapsed() > board.timeout && board.check().is_ok() {
                let message = format!("timed out after waiting {:?} on rank {peer} for a transfer", board.timeout);
                board.fail(self.rank(), Error::new(ErrorKind::Pipeline, message));
            }
            if !meanwhile(self) {
                std::thread::sleep(PAUSES[0]);
            }
        }
    }
}

impl Transport for Job {
    fn processes(&self) -> Option<usize> {
        Some(self.arriving.len())
    }

    fn begin(&mut self, Crew { ranks, reason, .. }: &Crew) -> Result<Range<usize>> {
        ensure!(!std::mem::replace(&mut self.unfinished, true), Pipeline, "an earlier run in this MPI job has failed");
        let size = self.arriving.len();
        let hint =
            if size == 1 { ", as it also has under the launcher of another MPI than the one linked" } else { "" };
        ensure!(size == *ranks, Pipeline, "{reason}, but the MPI world has {size}{hint}");
        Ok(self.rank()..self.rank() + 1)
    }

    fn handle(&mut self, event: Event, later: &Receiver<Event>, board: &Switchboard) {
        self.backlog.push_back(event);
        while let Some(event) = self.backlog.pop_front().filter(|_| board.check().is_ok()) {
            match event {
                Event::Frame(to, frame) => self.send(to, &frame, board),
                Event::Split(number) => self.split(number, board),
                Event::Collective(kind, tensor) => self.collective(kind, tensor, later, board),
                Event::RankEnded => {}
            }
        }
    }

    fn poll(&mut self, board: &Switchboard) -> Duration {
        // A probe that finds nothing also drives MPI's progress, so a second may find something.
        if self.receive(board) || self.receive(board) {
            self.pause = PAUSES[0];
            return Duration::ZERO;
        }
        self.pause = (self.pause * 2).min(PAUSES[1]);
        self.pause
    }

    fn end(&mut self, board: &Switchboard) {
        let Err(cause) = board.check() else {
            (self.tag, self.unfinished) = ((self.tag + 1) % TAGS, false);
            drop(self.group.take().map(ManuallyDrop::into_inner));
            return;
        };
        let Ok(farewell) = Message::encode(Topic::Failure, cause.to_string().into(), &[]) else { return };
        (0..board.ranks()).filter(|&to| !board.is_local(to)).for_each(|to| self.send(to, &farewell, board));
        // A peer's sends end only as long as this process receives.
        while self.farewells + 1 < board.ranks() && board.overdue().is_none() {
            std::thread::sleep(self.poll(board));
        }
    }
}
