//! The steps of a composite rule, on whole tensors that have a dimension for each of the call's.

use opforge_kernels::formula::{INDEX, UNIFORM};
use opforge_kernels::layout::{Dims, broadcast_shapes, contiguous_strides};
use opforge_kernels::memory::Account;
use opforge_kernels::{DType, Scalar};

use crate::call::call_at;
use crate::op::def::{AxisBits, OpDef, Slot, Step, StepResult, Ty};
use crate::op::{Context, Frame, NamedSpace, Space, Value, formula, regions};
use crate::{Result, Tensor, ops};

/// Every value in it broadcasts to `shape`.
pub(super) struct Machine<'a> {
    context: &'a Context,
    frame: &'a Frame<'a>,
    lineup: Lineup,
    shape: Dims,
    dtype: DType,
}

#[allow(clippy::large_enum_variant, reason = "there is one for a call")]
enum Lineup {
    Rows(Space),
    Named(NamedSpace<'static>),
}

impl<'a> Machine<'a> {
    pub(super) fn new(context: &'a Context, frame: &'a Frame) -> Result<Self> {
        let (shape, lineup, dtype) = if let Some(axes) = regions::axes_of(context) {
            let space = axes.solve(context, frame)?;
            (space.shape.clone(), Lineup::Named(space), regions::compute_dtype(context, frame))
        } else {
            let space = formula::space_of(context, frame)?;
            (space.shape.clone(), Lineup::Rows(space), formula::compute_dtype(context, frame))
        };
        Ok(Self { context, frame, lineup, shape, dtype })
    }

    pub(super) fn evaluate(&self, step: &Step, mut operands: Vec<Tensor>) -> Result<Tensor> {
        // As in a fused kernel, attributes stay in f64 until they meet a tensor.
        let is_scalar = matches!(step, Step::Apply(..) | Step::Detach(_) | Step::Convert(..))
            && operands.iter().all(|operand| operand.ndim() == 0 && operand.dtype() != DType::F32);
        if !is_scalar {
            operands = operands.iter().map(|operand| self.narrowed(operand)).collect::<Result<_>>()?;
        }
        let key = self.context.key;
        match *step {
            Step::Number(value) => constant(Scalar::Float(value), self.scalar_dtype(Ty::Number)),
            Step::Whole(value) => constant(Scalar::Int(value), DType::I64),
            Step::Bool(value) => constant(Scalar::Int(value.into()), DType::Bool),
            Step::Scalar(source, ty) => {
                constant(formula::scalar(source, |axes| self.count(axes), self.frame), self.scalar_dtype(ty))
            }
            Step::Tensor(slot, ty) => match self.frame[slot].tensor() {
                None => constant(Scalar::Int(0), self.dtype_of(ty)),
                Some(tensor) if let Some(number) = tensor.as_number() => constant(number, self.dtype_of(ty)),
                Some(tensor) => self.aligned(slot, &ops::cast(tensor, self.dtype_of(ty))?),
            },
            Step::Position(axes) => self.positions(&self.dims(axes)),
            Step::Uniform(draw, axes) => {
                Tensor::generated(&self.extent(&self.with_batch(axes)), self.dtype, &UNIFORM, key.of_draw(draw))
            }
            Step::Detach(_) => Ok(operands[0].detach()),
            Step::Convert(_, ty) if is_scalar => ops::cast(operands[0].detach(), self.scalar_dtype(ty)),
            Step::Convert(_, ty) => ops::cast(operands[0].detach(), self.dtype_of(ty)),
            Step::FloorDiv(_) => (&operands[0] - ops::remainder(&operands[0], &operands[1])?)? / &operands[1],
            Step::Apply(op, _) => self.call(op, operands.into_iter().map(Value::Tensor).collect()),
            Step::Reduce { op, over, empty, .. } => {
                let dims = self.dims(over);
                if dims.iter().any(|&dim| self.shape[dim] == 0) {
                    return constant(Scalar::Float(empty), operands[0].dtype());
                }
                let terms = operands[0].expand(&self.covering(&operands, &dims)[..])?;
                let dims: Vec<i64> = dims.iter().map(|&dim| dim as i64).collect();
                if dims.is_empty() { Ok(terms) } else { self.call(op, vec![terms.into(), dims.into(), true.into()]) }
            }
            Step::Dot(over, _) => self.dot(&self.dims(over), &operands),
            Step::Scan { along, reverse, .. } => self.scan(self.dims(along)[0], reverse, &operands),
            Step::At(axes, _) => self.at(&self.dims(axes), &operands[0], &operands[1..]),
            Step::Scatter { into, over, .. } => self.scatter(&self.dims(into), &self.dims(over), &operands),
        }
    }

    pub(super) fn count(&self, axes: AxisBits) -> usize {
        self.extent(&self.dims(axes)).iter().fold(1, |all, &size| all.wrapping_mul(size))
    }

    pub(super) fn output_shape(&self, output: usize) -> Dims {
        match &self.lineup {
            Lineup::Rows(space) => space.output_shape(self.context.op.outputs[output].placement),
            Lineup::Named(space) => space.output_shape(output),
        }
    }

    /// Brings a value to the dimensions of a slot with this shape. It is summed along any that the slot broadcasts.
    pub(super) fn shaped(&self, slot: Slot, shape: &[usize], result: &StepResult, value: &Tensor) -> Result<Tensor> {
        let (order, sizes) = self.order_of(slot, shape);
        let mut aligned = self.extent(&[]);
        order.iter().zip(&sizes).for_each(|(&dim, &size)| aligned[dim] = size);
        let terms = self.narrowed(value)?.expand(&self.extent(&self.with_batch(result.axes))[..])?;
        let summed = if terms.shape() == &aligned[..] { terms } else { terms.sum_to_size(&aligned[..])? };
        if order.is_sorted() { summed } else { summed.permute(&order[..])? }.reshape(shape)
    }

    fn call(&self, op: &'static OpDef, mut args: Vec<Value>) -> Result<Tensor> {
        Ok(call_at(op, &mut args, self.context.site)?.swap_remove(0))
    }

    fn dtype_of(&self, ty: Ty) -> DType {
        match ty {
            Ty::Number => self.dtype,
            Ty::Whole => DType::I64,
            Ty::Bool => DType::Bool,
        }
    }

    fn scalar_dtype(&self, ty: Ty) -> DType {
        Some(self.dtype_of(ty)).filter(|&dtype| dtype != DType::F32).unwrap_or(DType::F64)
    }

    fn narrowed(&self, value: &Tensor) -> Result<Tensor> {
        if (value.dtype(), self.dtype) == (DType::F64, DType::F32) { value.cast(DType::F32) } else { Ok(value.clone()) }
    }

    fn dims(&self, axes: AxisBits) -> Dims {
        let is_among = |&dim: &usize| match &self.lineup {
            Lineup::Rows(space) => axes != 0 && (space.reduced.is_none() || space.is_reduced(dim)),
            Lineup::Named(space) => {
                space.dims.iter().enumerate().any(|(axis, dims)| axes >> axis & 1 == 1 && dims >> dim & 1 == 1)
            }
        };
        (0..self.shape.len()).filter(is_among).collect()
    }

    /// Those of these axes, and those that no axis stands for.
    fn with_batch(&self, axes: AxisBits) -> Dims {
        let others = self.dims(!axes & if let Lineup::Rows(_) = self.lineup { 1 } else { AxisBits::MAX });
        (0..self.shape.len()).filter(|dim| !others.contains(dim)).collect()
    }

    /// The shape, with ones outside these dimensions.
    fn extent(&self, dims: &[usize]) -> Dims {
        self.shape.iter().enumerate().map(|(dim, &size)| if dims.contains(&dim) { size } else { 1 }).collect()
    }

    /// The shape to which some values broadcast, if it is also to have these dimensions in full.
    fn covering(&self, values: &[Tensor], dims: &[usize]) -> Dims {
        values.iter().fold(self.extent(dims), |shape, value| broadcast_shapes(&shape, value.shape()).unwrap_or(shape))
    }

    /// The dimensions in the order in which a tensor has them, with any that it lacks last, and its size along each.
    fn order_of(&self, slot: Slot, shape: &[usize]) -> (Dims, Dims) {
        match &self.lineup {
            Lineup::Rows(space) => {
                ((0..self.shape.len()).collect(), space.align(self.context.op.placement(slot), shape, shape, 1))
            }
            Lineup::Named(space) => {
                let factors = space.factors(slot, shape);
                let lacking = (0..self.shape.len()).filter(|&dim| factors.iter().all(|factor| factor.dim != dim));
                factors.iter().map(|factor| (factor.dim, factor.size)).chain(lacking.map(|dim| (dim, 1))).unzip()
            }
        }
    }

    fn aligned(&self, slot: Slot, tensor: &Tensor) -> Result<Tensor> {
        let (order, sizes) = self.order_of(slot, tensor.shape());
        self.in_own_order(tensor, &order, &sizes)
    }

    /// A tensor whose elements run through the dimensions in `order`, with these sizes.
    fn in_own_order(&self, tensor: &Tensor, order: &[usize], sizes: &[usize]) -> Result<Tensor> {
        let mut inverse: Dims = (0..order.len()).collect();
        inverse.sort_by_key(|&place| order[place]);
        let split = tensor.reshape(sizes)?;
        if order.is_sorted() { Ok(split) } else { split.permute(&inverse[..]) }
    }

    fn positions(&self, dims: &[usize]) -> Result<Tensor> {
        let extent = self.extent(dims);
        Tensor::generated(&[extent.iter().product()], DType::I64, &INDEX, self.context.key)?.reshape(&extent[..])
    }

    /// One `matmul`, of operands whose dimensions are gathered by what they are to it.
    fn dot(&self, over: &[usize], operands: &[Tensor]) -> Result<Tensor> {
        let summed = |operand: &Tensor| operand.expand(&self.covering(std::slice::from_ref(operand), over)[..]);
        let (left, right) = (summed(&operands[0])?, summed(&operands[1])?);
        let having = |wanted: [bool; 2]| -> Dims {
            let has = |dim: usize| [&left, &right].map(|operand| operand.shape()[dim] != 1);
            (0..self.shape.len()).filter(|dim| !over.contains(dim) && has(*dim) == wanted).collect()
        };
        let [batch, rows, cols, neither] = [[true; 2], [true, false], [false, true], [false; 2]].map(having);
        let count = |dims: &[usize]| dims.iter().map(|&dim| self.shape[dim]).product::<usize>();
        let matrices = |operand: &Tensor, [first, second]: [&[usize]; 2], lacking: &[usize]| {
            let order = [&batch, first, second, lacking, &neither].concat();
            operand.permute(&order[..])?.reshape([count(&batch), count(first), count(second)])
        };
        let products = ops::matmul(matrices(&left, [&rows, over], &cols)?, matrices(&right, [over, &cols], &rows)?)?;
        let kept = [&batch[..], &rows, &cols].concat();
        let order = [&kept[..], over, &neither].concat();
        self.in_own_order(&products, &order, &order.iter().map(|&dim| self.extent(&kept)[dim]).collect::<Dims>())
    }

    /// The recurrence of the steps, each moved on by one, with the initial state in the place of the first.
    fn scan(&self, dim: usize, reverse: bool, operands: &[Tensor]) -> Result<Tensor> {
        let (mut shape, size, along) = (self.covering(operands, &[dim]), self.shape[dim] as i64, dim as i64);
        if size <= 1 {
            return operands[2].expand(&shape[..]);
        }
        let ordered = |tensor: Tensor| if reverse { ops::flip(tensor, [along]) } else { Ok(tensor) };
        let [factors, terms] = [0, 1].map(|at| ordered(operands[at].expand(&shape[..])?)?.narrow(along, 0, size - 1));
        shape[dim] = 1;
        let first = [constant(Scalar::Int(0), self.dtype)?.expand(&shape[..])?, operands[2].expand(&shape[..])?];
        let [factors, terms] = [(&first[0], factors?), (&first[1], terms?)]
            .map(|(first, rest)| ops::cat_with([first, &rest], ops::CatOptions::new().dim(along)));
        let args = vec![factors?.into(), terms?.into(), along.into(), false.into()];
        ordered(self.call(&ops::__opforge::recurrence::OP, args)?)
    }

    /// For each place, the number of an element of a tensor with this shape: at the place's own position, but for
    /// the dimensions that have subscripts. Those are held in range.
    fn elements(&self, shape: &[usize], subscripted: &[usize], positions: &[Tensor]) -> Result<Tensor> {
        let mut elements = constant(Scalar::Int(0), DType::I64)?;
        for (dim, (&size, stride)) in
            shape.iter().zip(contiguous_strides(shape)).enumerate().filter(|(_, (size, _))| **size != 1)
        {
            let position = match subscripted.iter().position(|&own| own == dim) {
                Some(at) => ops::minimum(ops::maximum(&positions[at], 0)?, size as i64 - 1)?,
                None => self.positions(&[dim])?,
            };
            elements = (elements + ops::mul(position, stride as i64)?)?;
        }
        Ok(elements)
    }

    fn at(&self, dims: &[usize], source: &Tensor, positions: &[Tensor]) -> Result<Tensor> {
        if dims.iter().any(|&dim| self.shape[dim] == 0) {
            return constant(Scalar::Int(0), source.dtype());
        }
        let elements = self.elements(&self.covering(std::slice::from_ref(source), &[]), dims, positions)?;
        ops::index_select(flat(source)?, 0, flat(&elements)?)?.reshape(elements.shape())
    }

    fn scatter(&self, into: &[usize], over: &[usize], operands: &[Tensor]) -> Result<Tensor> {
        let (domain, positions) = (self.covering(operands, over), &operands[1..]);
        let size = |(dim, &size): (usize, &usize)| {
            if into.contains(&dim) {
                self.shape[dim]
            } else if over.contains(&dim) {
                1
            } else {
                size
            }
        };
        let shape: Dims = domain.iter().enumerate().map(size).collect();
        let zeros = Tensor::filled(&shape, self.dtype, Scalar::Int(0), Account::Activations)?;
        if zeros.numel() == 0 {
            return Ok(zeros);
        }
        let mut terms = operands[0].clone();
        for (&dim, position) in into.iter().zip(positions) {
            terms = ops::r#where(ops::logical_and(position.ge(0)?, position.lt(self.shape[dim] as i64)?)?, terms, 0.0)?;
        }
        let elements = self.elements(&shape, into, positions)?.expand(&domain[..])?;
        ops::index_add(flat(&zeros)?, 0, flat(&elements)?, flat(&terms.expand(&domain[..])?)?)?.reshape(&shape[..])
    }
}

fn constant(value: Scalar, dtype: DType) -> Result<Tensor> {
    Tensor::filled(&[], dtype, value, Account::Activations)
}

fn flat(tensor: &Tensor) -> Result<Tensor> {
    tensor.reshape([tensor.numel()])
}
