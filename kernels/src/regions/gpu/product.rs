//! Runs one product on one block, by cuBLAS. A matrix that it cannot read where it lies is copied first.

use super::{Block, as_strides};
use crate::cuda::{self, Matrices, Product};
use crate::formula::Reduction;
use crate::formula::gpu::traversal::Operand;
use crate::layout::Dims;
use crate::regions::products::{Role, narrowest_dtype};
use crate::regions::schedule::Region;
use crate::regions::view::{Use, View};
use crate::{DType, Error, Precision, Result};

/// The dimensions that make up a batch of matrices, their rows and their columns, each from the outermost.
type Sides<'a> = [&'a [usize]; 3];

impl Block<'_> {
    /// Whether a product goes to cuBLAS in this block.
    pub(super) fn suits_blas(&self, views: &[View]) -> bool {
        let has = |role| (0..self.shape.len()).any(|dim| Role::of(dim, views) == role);
        self.work.takes_gemm(has(Role::Depth) && (has(Role::Rows) || has(Role::Cols)))
    }

    pub(super) fn multiply(&mut self, region: &Region, mut views: Vec<View>) -> Result<()> {
        let dtype = narrowest_dtype(self.work, region, &views);
        // cuBLAS writes rows.
        if (0..self.shape.len()).any(|dim| Role::of(dim, &views) == Role::Rows && views[2].place.steps[dim] == 1) {
            views.swap(0, 1);
        }
        let having = |role, guide: usize| {
            let mut dims: Dims = (0..self.shape.len()).filter(|&dim| Role::of(dim, &views) == role).collect();
            dims.sort_by_key(|&dim| std::cmp::Reverse(views[guide].place.steps[dim]));
            dims
        };
        let [batch, rows, cols, depth] = [(Role::Batch, 2), (Role::Rows, 2), (Role::Cols, 2), (Role::Depth, 0)]
            .map(|(role, guide)| having(role, guide));
        let left = self.operand(&views[0], [&batch, &rows, &depth], dtype)?;
        let right = self.operand(&views[1], [&batch, &depth, &cols], dtype)?;

        let (sides, out_dtype) = ([&batch[..], &rows, &cols], self.work.launch.compute);
        let result = as_strides(&views[2], self.shape).expect("a product has a place for each of its sums");
        let combine = (views[2].usage != Use::Replace).then_some(Reduction::Sum);
        let in_place =
            self.matrices(&result, sides).filter(|out| out.can_be_results(self.count(&batch), self.count(&rows)));
        let (staged, out) = match in_place {
            Some(out) => (None, out),
            None => self.staged(sides, out_dtype).map(|(staged, out)| (Some(staged), out))?,
        };
        let ([count, rows, cols, depth], add) =
            ([&batch, &rows, &cols, &depth].map(|dims| self.count(dims)), staged.is_none() && combine.is_some());
        let allows_tf32 = self.work.precision() == Precision::TF32;
        let product =
            Product { dtype, count, rows, cols, depth, left, right, out, out_dtype, allows_tf32, scale: 1.0, add };
        cuda::gpu(self.work.device)?.multiply(&product)?;
        staged.map_or(Ok(()), |staged| self.copy(&sides.concat(), staged, result, combine))
    }

    fn operand(&mut self, view: &View, sides: Sides, dtype: DType) -> Result<Matrices> {
        let (_, given) = self.read(view.clone())?;
        if let Some(matrices) = self.matrices(&given, sides).filter(|_| given.dtype == dtype && view.span().is_some()) {
            return Ok(matrices);
        }
        // The copy runs along whichever side lies closer together.
        let nearest = |side: &[usize]| side.iter().map(|&dim| given.strides[dim].wrapping_sub(1)).min();
        let ([batch, rows, cols], is_transposed) =
            (sides, nearest(sides[1]).is_some_and(|rows| Some(rows) < nearest(sides[2])));
        let (staged, _) = self.staged(if is_transposed { [batch, cols, rows] } else { sides }, dtype)?;
        self.copy(&sides.concat(), given, staged.clone(), None)?;
        self.matrices(&staged, sides).ok_or_else(too_large)
    }

    /// New memory for row-major matrices.
    fn staged(&mut self, sides: Sides, dtype: DType) -> Result<(Operand, Matrices)> {
        let staged = self.stage(&sides.concat().into_iter().rev().collect::<Dims>(), dtype)?;
        let matrices = self.matrices(&staged, sides).ok_or_else(too_large)?;
        Ok((staged, matrices))
    }

    /// `None` unless the dimensions of each side step as one.
    fn matrices(&self, operand: &Operand, sides: Sides) -> Option<Matrices> {
        let [step, down, across] = sides.map(|dims| {
            let continues = |pair: &[usize]| operand.strides[pair[0]] == operand.strides[pair[1]] * self.shape[pair[1]];
            dims.windows(2).all(continues).then(|| dims.last().map_or(0, |&dim| operand.strides[dim]))
        });
        Matrices::new(operand.address, [self.count(sides[1]), self.count(sides[2])], [down?, across?], step?)
    }
}

fn too_large() -> Error {
    Error::Device("a product is too large for cuBLAS".into())
}
