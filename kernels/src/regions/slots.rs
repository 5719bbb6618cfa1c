//! Lets the locals of a sweep share memory, so that a block touches less of it.

use super::plan::Sweep;
use super::schedule::Method;
use super::work::{Access, Needed, Work};

struct Slot {
    /// The place among the locals of the first to have it.
    first: usize,
    /// The local that has it now, and the last member that needs that.
    tenant: usize,
    until: usize,
}

/// Gives each local the memory of one like it that is no longer needed, and notes which member begins it.
pub(super) fn assign(work: &Work, sweep: &mut Sweep) {
    let regions: Vec<&Needed> = sweep.members.iter().map(|member| &work.regions[member.region]).collect();
    let kind = |value: usize| {
        let is_packed = sweep.narrowing.as_ref().is_some_and(|narrowing| narrowing.packed.contains(&value));
        (work.values[value].dims, work.values[value].dtype, is_packed)
    };
    let (mut slots, mut begun) = (Vec::<Slot>::new(), Vec::new());
    sweep.slots = (0..sweep.locals.len()).collect();
    for (number, region) in regions.iter().enumerate() {
        for write in &region.writes {
            let place = sweep.locals.iter().position(|&local| local == write.value);
            let Some(place) = place.filter(|_| !begun.contains(&write.value)) else { continue };
            begun.push(write.value);
            sweep.members[number].begins.push(write.value);
            let is_free = |slot: &Slot| {
                let is_done =
                    slot.until < number || slot.until == number && can_overwrite(work, region, slot.tenant, write);
                is_done && kind(slot.tenant) == kind(write.value)
            };
            let first = slots.iter().rposition(is_free).map_or(place, |free| slots.remove(free).first);
            let needs_it = |it: &&Needed| it.reads.iter().chain(&it.writes).any(|access| access.value == write.value);
            slots.push(Slot {
                first,
                tenant: write.value,
                until: regions.iter().rposition(needs_it).unwrap_or(number),
            });
            sweep.slots[place] = first;
        }
    }
}

/// Whether a loop reads each element of a value just once, at the place where it makes that element of a result.
fn can_overwrite(work: &Work, region: &Needed, read: usize, write: &Access) -> bool {
    let is_in_step = |access: &Access| access.direct == region.dims && access.subscripted == 0;
    let subscripts = region
        .region
        .loads
        .iter()
        .map(|load| load.subscripts)
        .chain(region.region.stores.iter().map(|store| store.subscripts));
    matches!(region.region.method, Method::Loop(_))
        && work.values[write.value].reduction.is_none()
        && is_in_step(write)
        && region.writes.iter().all(|write| write.value != read)
        && region.reads.iter().filter(|access| access.value == read).all(is_in_step)
        && subscripts.flat_map(|own| work.tables(own)).all(|table| table.value != read)
}
