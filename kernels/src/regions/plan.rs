//! Groups a call's regions into sweeps, each of which goes through its blocks once.
//!
//! A temporary lives for one block, unless the blocks cut through something that is reduced into it or read from it by
//! subscript. Then it is kept whole, and what reads it goes in a later sweep, which computes the others again.
//!
//! Blocks may cut through a scan, whose state is then kept at every seam. Sweeps go up and down in turn, so one finds
//! those states, and any later one can start from them.

use super::blocks::Cut;
use super::limits::Limits;
use super::narrowing::Narrowing;
use super::products;
use super::schedule::Method;
use super::slots;
use super::work::{Needed, Work, bits};
use crate::Device;
use crate::layout::Dims;

pub(super) struct Sweep {
    pub(super) members: Vec<Member>,
    /// The temporaries that live for one block.
    pub(super) locals: Vec<usize>,
    /// For each, the place among them of the first that has its memory.
    pub(super) slots: Vec<usize>,
    /// The order of their dimensions.
    pub(super) layout: Dims,
    pub(super) finished: Vec<Finished>,
    pub(super) cut: Cut,
    /// The dimensions along which it starts from the end.
    pub(super) backwards: u64,
    pub(super) narrowing: Option<Narrowing>,
}

impl Sweep {
    pub(super) fn regions<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = &'a Needed> {
        self.members.iter().map(|member| &work.regions[member.region])
    }

    pub(super) fn scanned(&self, work: &Work) -> u64 {
        self.regions(work).fold(0, |dims, region| dims | region.scanned)
    }

    pub(super) fn finishes(&self, value: usize) -> bool {
        self.finished.iter().any(|finished| finished.value == value)
    }

    /// Whether it has a use for what a member writes to a value.
    pub(super) fn takes(&self, member: &Member, value: usize) -> bool {
        self.locals.contains(&value) || member.finishes && self.finishes(value)
    }

    /// The dimensions of each piece of memory that its locals need.
    pub(super) fn slot_dims(&self, work: &Work) -> Vec<u64> {
        let firsts = (0..self.locals.len()).filter(|&place| self.slots[place] == place);
        firsts.map(|place| work.values[self.locals[place]].dims).collect()
    }
}

/// A value that a sweep writes, and that outlives it.
pub(super) struct Finished {
    pub(super) value: usize,
    /// The dimensions along which two blocks never write the same element of it.
    pub(super) owned: u64,
}

pub(super) struct Member {
    pub(super) region: usize,
    /// Whether it writes what outlives the sweep, and not only locals.
    pub(super) finishes: bool,
    /// The locals that it is the first to write.
    pub(super) begins: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Life {
    Unused,
    Block,
    Call,
}

/// What becomes of some regions if certain dimensions are cut into blocks.
struct Roles {
    blocked: u64,
    lives: Vec<Life>,
    /// For each region, the sweep in which it finishes values, if it has every blocked dimension.
    sweeps: Vec<Option<usize>>,
    /// For each region that lacks one and finishes values, the sweep before which it runs, in blocks of its own.
    asides: Vec<Option<usize>>,
}

pub(super) fn sweeps(work: &Work) -> Vec<Sweep> {
    let goals: Vec<bool> = work.values.iter().map(|value| value.is_result).collect();
    let mut sweeps = Vec::new();
    let regions: Vec<usize> = (0..work.regions.len()).collect();
    Planner { work, limits: work.limits, regions: &regions, goals: &goals }.plan(&mut sweeps);
    sweeps
}

struct Planner<'a> {
    work: &'a Work<'a>,
    limits: Limits,
    regions: &'a [usize],
    /// For each value, whether it must be there afterwards.
    goals: &'a [bool],
}

impl Planner<'_> {
    fn each(&self) -> impl DoubleEndedIterator<Item = (usize, &Needed)> {
        self.regions.iter().map(|&region| (region, &self.work.regions[region]))
    }

    fn plan(&self, sweeps: &mut Vec<Sweep>) {
        let open = self.open_dims();
        let whole = |roles: &Roles| self.sweep(roles, |_| true, Cut::none(self.work.launch.shape));
        let (sweep, mut ordered) = (whole(&open), 0);
        // The steps of a scan follow each other, and which scans are swept depends on the cut.
        let (cut, roles) = loop {
            let cut = Cut::new(self.work, open.blocked, ordered, &sweep);
            let roles = self.roles(cut.dims(self.work));
            let scanned = if self.each().any(|(_, it)| it.scanned != 0) { whole(&roles).scanned(self.work) } else { 0 };
            if bits(scanned).all(|dim| cut.parts[dim] == 1) {
                break (cut, roles);
            }
            ordered |= scanned;
        };
        let last = roles.sweeps.iter().chain(&roles.asides).flatten().max();
        for number in 0..last.map_or(0, |last| last + 1) {
            let regions: Vec<usize> =
                self.regions.iter().copied().filter(|&at| roles.asides[at] == Some(number)).collect();
            if !regions.is_empty() {
                Planner { regions: &regions, goals: &self.goals_of(&regions, &roles), ..*self }.plan(sweeps);
            }
            let mut sweep = self.sweep(&roles, |own| own == number, cut.clone());
            sweep.backwards = if number % 2 == 1 { sweep.scanned(self.work) } else { 0 };
            if self.work.device == Device::Cpu {
                sweep.layout = products::layout(self.work, &sweep);
            }
            sweeps.extend((!sweep.members.is_empty()).then_some(sweep));
        }
    }

    /// The roles if every dimension were cut that may be: all that cost next to nothing, and more if those are too few.
    fn open_dims(&self) -> Roles {
        let (work, limits, mut roles) = (self.work, self.limits, self.roles(0));
        let is_used = |&(region, _): &(usize, &Needed)| roles.sweeps[region].is_some() || self.feeds(region, &roles);
        let used: Vec<&Needed> = self.each().filter(is_used).map(|(_, it)| it).collect();
        let Some((lead, visits)) = used.iter().map(|it| (it.dims, work.weight(it))).max_by_key(|it| it.1) else {
            return roles;
        };
        if visits <= limits.task {
            return roles;
        }
        let candidates = || work.order.iter().map(|&dim| 1 << dim).filter(|dim| lead & dim != 0);
        let allowance = (visits / 32).clamp(limits.cache / 2, limits.temporaries);
        // A large product should have every blocked dimension, and leave whole sums in a temporary.
        let products = used.iter().filter(|it| it.is_product() && work.weight(it) >= visits / 8);
        let free = products.fold(u64::MAX, |free, it| {
            free & if self.goals[it.writes[0].value] { it.dims } else { it.writes[0].direct }
        });
        // Twice, since what lacks an outer dimension may be cut along an inner one.
        for dim in candidates().chain(candidates()).filter(|dim| free & dim != 0) {
            if let Some(wider) = (roles.blocked & dim == 0).then(|| self.roles(roles.blocked | dim))
                && self.kept(&wider) <= allowance
                && wider.sweeps.iter().flatten().all(|&sweep| sweep == 0)
            {
                roles = wider;
            }
        }
        // A block has many lanes of a scan side by side, so a long one is worth another sweep.
        for dim in bits(used.iter().fold(0, |dims, it| dims | it.scanned) & lead & !roles.blocked) {
            let (wider, in_block) = (self.roles(roles.blocked | 1 << dim), self.in_smallest_block(&roles));
            let lanes = work.elements(roles.blocked).min(limits.task_line);
            if in_block.saturating_mul(lanes) > limits.temporaries && self.kept(&wider) <= allowance.max(in_block) {
                roles = wider;
            }
        }
        let has_products = used.iter().any(|it| it.is_product());
        loop {
            let (blocked, in_block) = (roles.blocked, self.in_smallest_block(&roles));
            let lacks_tasks =
                limits.tasks > 1 && !has_products && work.elements(blocked) < 8 && visits >= 16 * limits.task;
            let memory = |roles: &Roles| self.kept(roles).saturating_add(self.in_smallest_block(roles));
            let wider = candidates().filter(|dim| blocked & dim == 0).map(|dim| self.roles(blocked | dim));
            match wider.min_by_key(memory) {
                Some(wider) if in_block > limits.temporaries && memory(&wider) < memory(&roles) => roles = wider,
                Some(wider) if lacks_tasks && memory(&wider) <= memory(&roles).max(allowance) => roles = wider,
                _ => return roles,
            }
        }
    }

    fn feeds(&self, region: usize, roles: &Roles) -> bool {
        self.work.regions[region].writes.iter().any(|write| roles.lives[write.value] == Life::Block)
    }

    /// The elements of the temporaries that are kept whole.
    fn kept(&self, roles: &Roles) -> usize {
        let kept = (0..self.goals.len()).filter(|&value| roles.lives[value] == Life::Call && !self.goals[value]);
        kept.fold(0, |sum, value| sum.saturating_add(self.work.size_of(value)))
    }

    fn in_smallest_block(&self, roles: &Roles) -> usize {
        let locals = self.work.values.iter().zip(&roles.lives).filter(|(_, life)| **life == Life::Block);
        locals.fold(0, |sum, (value, _)| sum.saturating_add(self.work.elements(value.dims & !roles.blocked)))
    }

    fn roles(&self, blocked: u64) -> Roles {
        let (lives, none) = (self.lives(blocked), vec![None; self.work.regions.len()]);
        let mut roles = Roles { blocked, lives, sweeps: none.clone(), asides: none };
        // For each value, the first sweep in or before which it can be read.
        let mut ready = vec![0; self.goals.len()];
        for (number, region) in self.each() {
            let mut first = region.reads.iter().map(|read| ready[read.value]).max().unwrap_or(0);
            let is_swept = blocked & !region.dims == 0;
            if let Method::Scan { reverse, .. } = region.region.method
                && is_swept
                && region.scanned & blocked != 0
                && roles.lives[region.writes[0].value] != Life::Unused
            {
                first += usize::from((first % 2 == 1) != reverse);
                roles.sweeps[number] = Some(first);
            }
            for write in &region.writes {
                let is_finished = roles.lives[write.value] == Life::Call;
                let wait = usize::from(is_finished && is_swept && blocked != 0);
                ready[write.value] = ready[write.value].max(first + wait);
                if is_finished {
                    *if is_swept { &mut roles.sweeps[number] } else { &mut roles.asides[number] } = Some(first);
                }
            }
        }
        roles
    }

    fn lives(&self, blocked: u64) -> Vec<Life> {
        let work = self.work;
        // The shortest life that each value's writers allow.
        let mut shortest = vec![Life::Unused; self.goals.len()];
        for (write, region) in self.each().flat_map(|(_, it)| it.writes.iter().map(move |write| (write, it))) {
            let is_cut = (region.dims & !write.direct | write.subscripted) & blocked != 0;
            // Of what a mask governs, a block needs only a part.
            let is_governed = work.masked != 0 && work.masked & !write.direct == 0;
            let is_small = work.size_of(write.value) <= self.limits.temporaries && !is_governed;
            let is_dear = !matches!(region.region.method, Method::Loop(_));
            let is_shared = blocked & !write.direct != 0 && (blocked & write.direct == 0 || is_small || is_dear);
            let life = if is_cut || is_shared { Life::Call } else { Life::Block };
            shortest[write.value] = shortest[write.value].max(life);
        }
        let mut lives: Vec<Life> =
            self.goals.iter().map(|&goal| if goal { Life::Call } else { Life::Unused }).collect();
        for (_, region) in self.each().rev() {
            let longest = region.writes.iter().map(|write| lives[write.value]).max().unwrap_or(Life::Unused);
            let is_aside = longest == Life::Call && blocked & !region.dims != 0;
            for read in
                region.reads.iter().filter(|read| longest != Life::Unused && shortest[read.value] != Life::Unused)
            {
                let needs_all = is_aside || read.subscripted & blocked != 0;
                lives[read.value] = lives[read.value].max(if needs_all { Life::Call } else { shortest[read.value] });
            }
        }
        lives
    }

    /// What some regions that are set aside must leave for the others.
    fn goals_of(&self, aside: &[usize], roles: &Roles) -> Vec<bool> {
        let mut goals = self.goals.to_vec();
        for (_, region) in self.each().filter(|(region, _)| !aside.contains(region) || self.feeds(*region, roles)) {
            for access in region.reads.iter().chain(&region.writes) {
                goals[access.value] |= roles.lives[access.value] == Life::Call;
            }
        }
        goals
    }

    /// The regions that finish values in the chosen sweeps, and those that feed them.
    fn sweep(&self, roles: &Roles, is_chosen: impl Fn(usize) -> bool, cut: Cut) -> Sweep {
        let ((members, locals, slots, finished), layout) = (Default::default(), self.work.order.clone());
        let mut sweep = Sweep { members, locals, slots, layout, finished, cut, backwards: 0, narrowing: None };
        for (number, region) in self.each().rev() {
            let finishes = roles.sweeps[number].is_some_and(&is_chosen);
            if finishes || region.writes.iter().any(|write| sweep.locals.contains(&write.value)) {
                sweep.members.push(Member { region: number, finishes, begins: Vec::new() });
                // A scan stores its states even if the sweep wants only those at the seams.
                let states = region.writes.iter().filter(|_| region.scanned != 0);
                for read in region.reads.iter().chain(states).filter(|read| roles.lives[read.value] == Life::Block) {
                    sweep.locals.extend((!sweep.locals.contains(&read.value)).then_some(read.value));
                }
            }
        }
        sweep.members.reverse();
        let finishing = sweep.members.iter().filter(|member| member.finishes);
        let writes = finishing.flat_map(|member| &self.work.regions[member.region].writes);
        for write in writes.filter(|write| roles.lives[write.value] == Life::Call) {
            match sweep.finished.iter_mut().find(|finished| finished.value == write.value) {
                Some(finished) => finished.owned &= write.direct,
                None => sweep.finished.push(Finished { value: write.value, owned: write.direct }),
            }
        }
        sweep.narrowing = Narrowing::new(self.work, &sweep, roles.blocked);
        slots::assign(self.work, &mut sweep);
        sweep
    }
}
