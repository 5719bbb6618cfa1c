//! The meta device, as a GPU that does nothing. A body for CUDA never reads its data, so here it just finds shapes.

use super::{ForeignStream, Gpu, Kernel, Loaded, Product};
use crate::{Error, Result};

pub(super) struct Hollow;

impl Gpu for Hollow {
    fn allocate(&self, _: usize) -> Result<u64> {
        Ok(0)
    }

    fn free(&self, _: u64) {}

    fn clear(&self, _: u64, _: usize) -> Result<()> {
        Ok(())
    }

    fn upload(&self, _: u64, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn download(&self, _: u64, _: &mut [u8]) -> Result<()> {
        Err(Error::Device("this needs a tensor's values, and on meta there are only shapes".into()))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn release_cached_memory(&self) {}

    fn faults(&self, _: Option<&'static str>) -> [u64; 2] {
        [0; 2]
    }

    fn launch(&self, _: Kernel, _: [u32; 3], _: [u32; 3], _: &[u64]) -> Result<()> {
        Ok(())
    }

    fn load(&self, _: &str, _: &str) -> Result<Loaded> {
        Ok(Loaded(0))
    }

    fn queue(&self, _: Loaded, _: [u32; 3], _: [u32; 3], _: &[u64]) -> Result<()> {
        Ok(())
    }

    fn multiply(&self, _: &Product) -> Result<()> {
        Ok(())
    }

    fn beside(&self, _: ForeignStream, body: &mut dyn FnMut()) -> Result<()> {
        body();
        Ok(())
    }

    fn report_faults(&self) -> Result<()> {
        Ok(())
    }
}
