//! One kernel over rows and columns, and what it is given.

use super::variant::{Item, Section, Source, Target, Total, Transfer};
use crate::formula::Reduction;
use crate::layout::Dims;
use crate::{DType, Scalar};

/// A tensor on the device, a constant, or a counter that steps by its strides.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) dtype: DType,
    pub(crate) address: u64,
    pub(crate) value: u64,
    pub(crate) strides: Dims,
}

pub(crate) struct Traversal {
    pub(crate) shape: Dims,
    /// A bit for each dimension that makes up a row.
    pub(crate) reduced: u64,
    pub(crate) operands: Vec<Operand>,
    pub(crate) sections: Vec<Section>,
    /// The C type of each.
    pub(crate) row_values: Vec<&'static str>,
    /// The name and size of the axis whose positions it checks, unless that is the row.
    pub(crate) checked_axis: Option<(&'static str, usize)>,
}

/// A number as the skeleton's `unpack` expects it.
pub(crate) fn word(value: Scalar, compute: DType) -> u64 {
    match compute {
        DType::F64 => value.cast::<f64>().to_bits(),
        DType::I64 => value.cast::<i64>().cast_unsigned(),
        _ => value.cast::<f32>().to_bits().into(),
    }
}

/// The C type in which a kernel holds a value.
pub(crate) fn held_as(is_whole: bool) -> &'static str {
    if is_whole { "i64" } else { "T" }
}

/// Its name in the skeleton.
pub(crate) fn operator(reduction: Reduction) -> &'static str {
    match reduction {
        Reduction::Sum => "Sum",
        Reduction::Max => "Max",
        Reduction::Min => "Min",
    }
}

pub(crate) fn reduce(reduction: Reduction, value: usize) -> Target {
    Target::Reduce(Total { op: operator(reduction), value })
}

// Sections are added last first, since each is needed only if a later one reads it.
impl Traversal {
    pub(crate) fn new(shape: Dims, reduced: u64, row_values: Vec<&'static str>) -> Self {
        Self { shape, reduced, operands: Vec::new(), sections: Vec::new(), row_values, checked_axis: None }
    }

    pub(crate) fn add(&mut self, operand: Operand) -> usize {
        self.operands.push(operand);
        self.operands.len() - 1
    }

    /// Has row values go to memory, where they replace or join what is there.
    pub(crate) fn store_rows(&mut self, values: &[(usize, Operand)], combine: Option<Reduction>) {
        let mut section = Section { per_row: true, ..Section::default() };
        for (value, operand) in values {
            let (to, ty) = (Target::store(self.add(operand.clone()), combine), self.row_values[*value]);
            section.writes.push(Transfer { from: Item::Read(section.reads.len()), to, ty });
            section.reads.push(Source::Row(*value));
            section.read_types.push(ty);
        }
        self.sections.extend((!values.is_empty()).then_some(section));
    }

    pub(crate) fn can_fault(&self) -> bool {
        let mut writes = self.sections.iter().flat_map(|section| &section.writes);
        writes.any(|write| matches!(write.to, Target::Index | Target::Division))
    }

    pub(crate) fn finish(mut self) -> Option<Self> {
        self.sections.reverse();
        let mut phase = 0;
        for section in &mut self.sections {
            let reduced = section
                .writes
                .iter()
                .filter_map(|write| if let Target::Reduce(it) = write.to { Some(it) } else { None });
            (section.totals, section.phase) = (reduced.collect(), phase);
            phase += usize::from(!section.totals.is_empty());
        }
        (!self.sections.is_empty()).then_some(self)
    }
}
