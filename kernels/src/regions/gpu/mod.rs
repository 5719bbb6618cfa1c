//! Runs one region on one block, on a GPU.
//!
//! The kernels are those of formulas with rows. A subscript that stays in range and steps evenly is only strides, and
//! edges are cut off to make it so. Any other passes through memory: a gather before the region, or a scatter after it.

mod product;
mod scan;

pub(super) use scan::scan;

use crate::cuda::{self, BLOCK, Kernel};
use crate::formula::gpu::traversal::{Operand, Traversal, held_as, reduce, word};
use crate::formula::gpu::variant::{Item, Section, Source, Target, Transfer};
use crate::formula::{Reduction, gpu};
use crate::layout::{Dims, is_one_to_one};
use crate::memory::{Account, Buffer};
use crate::regions::edges::{around, interior};
use crate::regions::products::as_sum_from_zero;
use crate::regions::schedule::{Check, Destination, Method, Origin, Region, Schedule};
use crate::regions::view::{Affine, Backing, Lookup, Span, Use, View, restricted};
use crate::regions::work::{Work, strided_dims};
use crate::{DType, Result, Scalar};

const SUBSCRIPTS: &str = include_str!("subscripts.cu");
/// As in subscripts.cu and scan.cu.
const MOST_DIMS: usize = 64;
/// With fewer elements, more launches cost more than a gather does.
const WORTH_CUTTING: usize = 1 << 18;
const MOST_BLOCKS: usize = 1 << 20;

/// An operand, and the function of the skeleton that reads it.
type Reading = (fn(usize) -> Source, Operand);

/// What a kernel does with a result.
#[derive(Clone)]
enum Effect {
    Store(Operand, Option<Reduction>),
    Check(Check, usize),
}

struct Block<'a> {
    work: &'a Work<'a>,
    shape: &'a [usize],
    /// What queued kernels read.
    held: Vec<Buffer>,
}

pub(super) fn run(work: &Work, region: &Region, shape: &[usize], mut views: Vec<View>) -> Result<()> {
    let mut block = Block { work, shape, held: Vec::new() };
    if let Method::Product(_) = region.method {
        if block.suits_blas(&views) {
            return block.multiply(region, views);
        }
        if let Some((shape, result)) = as_sum_from_zero(shape, &mut views[2]) {
            fill(work, &shape, &result, Reduction::Sum)?;
        }
    }
    let is_large = work.has_tiny_blocks || shape.iter().product::<usize>() >= WORTH_CUTTING;
    let with_edges = |dim: usize| {
        let interior = interior(shape, &views, dim)?;
        (is_large && (shape[dim].div_ceil(2)..shape[dim]).contains(&interior.len())).then_some((dim, interior))
    };
    let Some((dim, interior)) = (0..shape.len()).find_map(with_edges) else {
        return run_whole(work, region, shape, views);
    };
    let all = u64::MAX >> (64 - shape.len());
    let mut parts = around(shape, dim, interior).filter_map(|area| restricted(&area, all, views.clone()));
    parts.try_for_each(|(shape, views)| run(work, region, &shape, views))
}

fn run_whole(work: &Work, region: &Region, shape: &[usize], mut views: Vec<View>) -> Result<()> {
    let mut block = Block { work, shape, held: Vec::new() };
    let results = views.split_off(region.loads.len());
    let reads = views.into_iter().map(|view| block.read(view)).collect::<Result<Vec<_>>>()?;
    let queue = |effects: &[(usize, Effect)]| {
        gpu::queue(work.device, work.schedule.cuda, work.launch, traversal(region, shape, &reads, effects))
    };
    // Plain stores share a kernel. Sums may overlap each other, or have other rows, so each has its own.
    let mut plain = Vec::new();
    for (number, view) in results.iter().enumerate() {
        match (view.backing, as_strides(view, shape)) {
            (Backing::Fault(check, size), _) => queue(&[(number, Effect::Check(check, size))])?,
            (Backing::Memory(_), Some(operand)) => match view.usage {
                Use::Combine(reduction) => queue(&[(number, Effect::Store(operand, Some(reduction)))])?,
                _ => plain.push((number, Effect::Store(operand, None))),
            },
            (Backing::Memory(span), None) => {
                let (lines, terms): (Dims, Dims) =
                    (0..shape.len()).rev().filter(|&dim| view.varies(dim)).partition(|&dim| view.place.steps[dim] != 0);
                let staged = block.stage(&[&lines[..], &terms].concat(), span.dtype)?;
                queue(&[(number, Effect::Store(staged.clone(), None))])?;
                block.scatter(view, span, staged.address, &lines, &terms)?;
            }
            _ => {}
        }
    }
    if plain.is_empty() { Ok(()) } else { queue(&plain) }
}

pub(super) fn fill(work: &Work, shape: &[usize], view: &View, reduction: Reduction) -> Result<()> {
    let identity = Scalar::Float(reduction.identity::<f64>());
    let to = as_strides(view, shape).expect("a value itself has no subscripts");
    copy(work, shape, constant(identity, view.dtype, shape), to, None)
}

fn copy(work: &Work, shape: &[usize], from: Operand, to: Operand, combine: Option<Reduction>) -> Result<()> {
    let ty = held_as(from.dtype == DType::I64);
    let mut traversal = Traversal::new(shape.into(), u64::MAX, Vec::new());
    let (from, to) = (traversal.add(from), Target::store(traversal.add(to), combine));
    let writes = vec![Transfer { from: Item::Read(0), to, ty }];
    traversal.sections.push(Section {
        reads: vec![Source::Load(from)],
        read_types: vec![ty],
        writes,
        ..Section::default()
    });
    gpu::queue(work.device, "", work.launch, traversal)
}

/// The kernel that has these effects on some results. If one is reduced, it is the only one.
fn traversal(region: &Region, shape: &[usize], reads: &[Reading], effects: &[(usize, Effect)]) -> Traversal {
    let mut traversal = Traversal::new(shape.into(), u64::MAX, Vec::new());
    let mut section = Section { stage: region.number, ..Section::default() };
    section.reads = reads.iter().map(|(source, operand)| source(traversal.add(operand.clone()))).collect();
    section.read_types = region.loads.iter().map(|load| held_as(load.whole)).collect();
    section.results = region.stores.iter().map(|store| held_as(store.whole)).collect();
    for (result, effect) in effects {
        let ty = section.results[*result];
        let to = match effect {
            Effect::Check(Check::Position(_, axis), size) => {
                traversal.checked_axis = Some((axis, *size));
                Target::Index
            }
            Effect::Check(..) => Target::Division,
            Effect::Store(operand, combine) if operand.strides.contains(&0) => {
                traversal.reduced = !strided_dims(&operand.strides);
                traversal.row_values.push(ty);
                traversal.store_rows(&[(0, operand.clone())], *combine);
                reduce(region.stores[*result].combine.unwrap_or(Reduction::Sum), 0)
            }
            Effect::Store(operand, combine) => Target::store(traversal.add(operand.clone()), *combine),
        };
        section.writes.push(Transfer { from: Item::Result(*result), to, ty });
    }
    traversal.sections.push(section);
    traversal.finish().expect("it has a section")
}

fn constant(value: Scalar, dtype: DType, shape: &[usize]) -> Operand {
    Operand { dtype, address: 0, value: word(value, dtype), strides: smallvec::smallvec![0; shape.len()] }
}

/// A view of memory as a kernel's own operand, unless it has subscripts that strides cannot express.
fn as_strides(view: &View, shape: &[usize]) -> Option<Operand> {
    let Backing::Memory(span) = view.backing else { return None };
    // A view that steps backwards, or overlaps itself, still needs its picks for the gather or scatter.
    let mut view = view.clone();
    view.fold_picks(shape);
    let strides = view.place.steps.iter().map(|&step| usize::try_from(step).ok()).collect::<Option<Dims>>()?;
    let mut extents: Vec<_> =
        shape.iter().copied().zip(strides.iter().copied()).filter(|extent| extent.1 != 0).collect();
    let is_sound = view.picks.is_empty() && (view.usage == Use::Read || is_one_to_one(&mut extents));
    is_sound.then(|| Operand {
        dtype: span.dtype,
        address: span.address(view.place.start, 1).addr() as u64,
        value: 0,
        strides,
    })
}

impl Block<'_> {
    fn read(&mut self, view: View) -> Result<Reading> {
        let strides = view.place.steps.iter().map(|&step| step as usize).collect();
        let counter = |value| Operand { dtype: self.work.launch.compute, address: 0, value, strides };
        Ok(match view.backing {
            Backing::Counter => (Source::Positions, counter(view.place.start as u64)),
            Backing::Draws(key) => (Source::Draws, counter(key.skipping(view.place.start as u64).bits())),
            Backing::Memory(_) if let Some(operand) = as_strides(&view, self.shape) => (Source::Load, operand),
            Backing::Memory(span) => (Source::Load, self.gather(&view, span)?),
            Backing::Constant(value) => (Source::Load, constant(value, view.dtype, self.shape)),
            Backing::Fault(..) | Backing::Nothing => unreachable!("only a result goes there"),
        })
    }

    fn count(&self, dims: &[usize]) -> usize {
        dims.iter().map(|&dim| self.shape[dim]).product()
    }

    /// Copies along some of the dimensions, which are all that either side has.
    fn copy(&self, dims: &[usize], from: Operand, to: Operand, combine: Option<Reduction>) -> Result<()> {
        let along = |it: Operand| Operand { strides: dims.iter().map(|&dim| it.strides[dim]).collect(), ..it };
        copy(self.work, &dims.iter().map(|&dim| self.shape[dim]).collect::<Dims>(), along(from), along(to), combine)
    }

    /// New memory over some dimensions, of which the first is the innermost.
    fn stage(&mut self, dims: &[usize], dtype: DType) -> Result<Operand> {
        let buffer = Buffer::on(self.work.device, self.count(dims) * dtype.size(), Account::Activations)?;
        let mut operand = Operand { address: buffer.address(), ..constant(Scalar::Int(0), dtype, self.shape) };
        (0..dims.len()).for_each(|at| operand.strides[dims[at]] = self.count(&dims[..at]));
        self.held.push(buffer);
        Ok(operand)
    }

    /// The address of what a view's subscripts add to each element's number, and how that lies. `order` has the
    /// dimensions, innermost first.
    fn offsets(&mut self, view: &View, order: &[usize]) -> Result<(u64, Affine)> {
        let dims: Dims = order.iter().copied().filter(|&dim| view.picks_vary(dim)).collect();
        let (offsets, count) = (self.stage(&dims, DType::I64)?, self.count(&dims));
        for (number, pick) in view.picks.iter().enumerate() {
            let table = if let Lookup::Table(span) = pick.lookup { span.start.addr() as u64 } else { 0 };
            let flags = [matches!(pick.lookup, Lookup::Wrapped), number == 0].map(u64::from);
            let words =
                [offsets.address, table, count as u64, pick.size as u64, pick.stride as u64, flags[0], flags[1]];
            self.launch(
                (SUBSCRIPTS, "locate"),
                DType::I64,
                count,
                [words.into(), self.walk(&dims, [&pick.number; 2])],
            )?;
        }
        Ok((offsets.address, Affine::new(0, &offsets.strides)))
    }

    fn gather(&mut self, view: &View, span: Span) -> Result<Operand> {
        let dims: Dims = (0..self.shape.len()).rev().filter(|&dim| view.varies(dim)).collect();
        let ((offsets, layout), staged, count) =
            (self.offsets(view, &dims)?, self.stage(&dims, span.dtype)?, self.count(&dims));
        let words = vec![staged.address, span.start.addr() as u64, offsets, count as u64];
        self.launch((SUBSCRIPTS, "gather"), span.dtype, count, [words, self.walk(&dims, [&view.place, &layout])])?;
        Ok(staged)
    }

    fn scatter(&mut self, view: &View, span: Span, source: u64, lines: &[usize], terms: &[usize]) -> Result<()> {
        let dims: Dims = terms.iter().chain(lines).copied().filter(|&dim| view.picks_vary(dim)).collect();
        let ((offsets, layout), order) = (self.offsets(view, &dims)?, self.stage(&dims, DType::I64)?.address);
        let [count, line_count, term_count] = [&dims, lines, terms].map(|dims| self.count(dims));
        let sizes = [count as u64, term_count as u64];
        self.launch((SUBSCRIPTS, "number_terms"), DType::I64, count, [vec![order], sizes.into()])?;
        for merged in 1..=term_count.next_power_of_two().ilog2() {
            for mask in std::iter::once((1 << merged) - 1).chain((0..merged - 1).rev().map(|bit| 1 << bit)) {
                self.launch(
                    (SUBSCRIPTS, "sort_terms"),
                    DType::I64,
                    count,
                    [vec![offsets, order], [&sizes[..], &[mask]].concat()],
                )?;
            }
        }
        let words = vec![span.start.addr() as u64, source, offsets, order, line_count as u64, term_count as u64];
        self.launch(
            (SUBSCRIPTS, "scatter"),
            span.dtype,
            line_count * term_count,
            [words, self.walk(lines, [&view.place, &layout])],
        )
    }

    /// The source's `Walk`.
    fn walk(&self, dims: &[usize], [first, second]: [&Affine; 2]) -> Vec<u64> {
        let mut words = vec![dims.len() as i64, first.start, second.start];
        words.extend(dims.iter().flat_map(|&dim| [self.shape[dim] as i64, first.steps[dim], second.steps[dim]]));
        words.resize(3 + 3 * MOST_DIMS, 0);
        words.into_iter().map(i64::cast_unsigned).collect()
    }

    fn launch(
        &self,
        (source, name): (&'static str, &'static str),
        dtype: DType,
        threads: usize,
        words: [Vec<u64>; 2],
    ) -> Result<()> {
        let blocks = threads.div_ceil(BLOCK as usize).min(MOST_BLOCKS) as u32;
        let kernel = Kernel { source, name, dtype };
        cuda::gpu(self.work.device)?.launch(kernel, [blocks, 1, 1], [BLOCK, 1, 1], &words.concat())
    }
}

/// Compiles, with no GPU, a kernel for each result of a schedule on inputs and outputs of these dtypes, and the
/// kernels for subscripts and scans.
pub fn compile_schedule(
    schedule: &Schedule,
    (compute, scalars): (DType, usize),
    [inputs, outputs]: [&[DType]; 2],
    architecture: &str,
) -> Result<Vec<Vec<u8>>> {
    let held = |whole| if whole { DType::I64 } else { compute };
    let operand = |dtype, strides: [usize; 2]| Operand { dtype, address: 1, value: 0, strides: strides[..].into() };
    let mut cubins = vec![cuda::compile(SUBSCRIPTS, inputs.first().copied().unwrap_or(compute), architecture)?];
    for region in schedule.regions.iter().flat_map(|region| std::iter::once(region).chain(region.parts)) {
        if let Method::Scan { .. } = region.method {
            cubins.push(cuda::compile(scan::SOURCE, compute, architecture)?);
            continue;
        }
        let reads = region.loads.iter().map(|load| -> Reading {
            match load.from {
                Origin::Input(input) => (Source::Load, operand(inputs[input], [64, 1])),
                Origin::Temporary(_) => (Source::Load, operand(held(load.whole), [64, 1])),
                Origin::Position(_) => (Source::Positions, operand(compute, [0, 1])),
                Origin::Uniform(..) => (Source::Draws, operand(compute, [64, 1])),
            }
        });
        let reads: Vec<_> = reads.collect();
        for (number, store) in region.stores.iter().enumerate() {
            let effect = match (store.to, store.combine) {
                (Destination::Fault(check), _) => Effect::Check(check, 1),
                (_, Some(reduction)) => Effect::Store(operand(held(store.whole), [1, 0]), Some(reduction)),
                (Destination::Output(output), None) => Effect::Store(operand(outputs[output], [64, 1]), None),
                (Destination::Temporary(_), None) => Effect::Store(operand(held(store.whole), [64, 1]), None),
            };
            let traversal = traversal(region, &[64, 64], &reads, &[(number, effect)]);
            cubins.push(gpu::compile(schedule.cuda, (compute, scalars), traversal, architecture)?);
        }
    }
    Ok(cubins)
}
