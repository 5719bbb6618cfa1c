//! How work is dealt out, as the stand-in counts it. These are the causes of speed that show without a GPU.

use opforge::DType::{BF16, F32};
use opforge::autograd::Backward;
use opforge::{Result, Tensor, ops};

use crate::harness::{GPU, accesses, indices, logged, on_stand_in, random};

fn counted(body: impl FnOnce() -> Result<()>) {
    on_stand_in(|_, _| {}, body);
}

fn leaf(shape: &[usize], dtype: opforge::DType) -> Result<Tensor> {
    random(shape, dtype).to_device(GPU)?.requiring_grad()
}

#[test]
fn rows_of_an_odd_length_move_16_bytes_at_a_time() {
    counted(|| {
        for dtype in [F32, BF16] {
            let traffic = |cols| {
                let x = leaf(&[8, cols], dtype)?;
                accesses(|| x.softmax(1)).map(|accesses| accesses.in_all)
            };
            let (odd, even) = (traffic(1025)?, traffic(1024)?);
            assert!(odd < even * 11 / 10, "{odd} accesses against {even}");
        }
        Ok(())
    });
}

/// The halves of a zero-bubble backward pass ask for gradients in this way.
#[test]
fn a_gradient_that_is_not_wanted_is_not_computed() {
    counted(|| {
        let (x, weight, seed) = (leaf(&[64, 256], F32)?, leaf(&[256], F32)?, leaf(&[64, 256], F32)?.detach());
        let out = ops::rms_norm_with(&x, [256], ops::RmsNormOptions::new().weight(&weight))?;
        let traffic = |wanted: &[&Tensor]| {
            let backward = Backward::new().keep_graph().seeded(&out, &seed);
            accesses(|| backward.gradients(wanted.iter().copied())).map(|accesses| accesses.in_all)
        };
        let both = traffic(&[&x, &weight])?;
        // One access moves four elements.
        assert!(traffic(&[&weight])? <= both - x.numel() / 4);
        assert!(traffic(&[&x])? <= both - weight.numel() / 4);
        Ok(())
    });
}

#[test]
fn a_shift_is_a_view_but_for_its_edge() {
    counted(|| {
        let x = random(&[256, 1024], F32).to_device(GPU)?;
        assert!(accesses(|| crate::axes::difference(&x))?.in_all < 7 * x.numel() / 2);
        Ok(())
    });
}

#[test]
fn no_thread_walks_all_terms_of_a_scatter() {
    counted(|| {
        let (table, ids) = (leaf(&[500, 1], F32)?, indices(500, &[1000, 3]).to_device(GPU)?);
        assert!(accesses(|| crate::axes::look_up(&table, &ids)?.sum()?.backward())?.by_one_thread < 500);
        Ok(())
    });
}

#[test]
fn no_thread_walks_a_whole_line() {
    counted(|| {
        let x = leaf(&[40_000], F32)?;
        let scans: [fn(&Tensor) -> Result<Tensor>; 3] = [|x| x.cumsum(0), |x| x.cumprod(0), |x| x.prod(0)];
        for scan in scans {
            assert!(accesses(|| scan(&x)?.sum()?.backward())?.by_one_thread < 500);
        }
        Ok(())
    });
}

#[test]
fn no_thread_walks_all_images_for_a_weights_gradient() {
    counted(|| {
        let (x, weight) = (random(&[4, 1, 40, 40], F32).to_device(GPU)?, leaf(&[1, 1, 3, 3], F32)?);
        assert!(accesses(|| ops::conv2d(&x, &weight)?.sum()?.backward())?.by_one_thread < 500);
        Ok(())
    });
}

#[test]
fn attention_multiplies_halves_as_halves() {
    counted(|| {
        let x = leaf(&[2, 5, 8], BF16)?;
        let out = ops::scaled_dot_product_attention(&x, &x, &x)?;
        Backward::new().seeded(&out, &x).gradient(&x)?;
        assert_eq!(logged("product"), [["2"]; 7], "the bytes in an element of each product");
        Ok(())
    });
}
