//! Properties of every op, on inputs large enough to use threads.

use opforge::autograd::Backward;
use opforge::{DType, Result, Tensor, ops, with_threads};

use crate::{Call, assert_close, call, gradients, randn, values};

fn calls() -> Vec<Call> {
    opforge::random::seed(0);
    let index = |size: usize, shape: &[usize]| ops::randint(0, size, shape).unwrap();
    let near_one = |shape: &[usize]| ((randn(shape) * 0.05).unwrap() + 1.0).unwrap();
    let (x, image) = (randn(&[42, 40, 44]), randn(&[3, 18, 37, 35]));
    let (query, key, value) = (randn(&[2, 3, 70, 16]), randn(&[2, 1, 140, 16]), randn(&[2, 3, 140, 8]));
    let mut calls = vec![
        call!(matmul(x = randn(&[3, 1, 70, 90]), y = randn(&[2, 90, 150]))),
        call!(matmul(x = randn(&[3, 70, 90]), y = randn(&[90, 150]))),
        call!(matmul(x = randn(&[90]), y = randn(&[2, 90, 1500]))),
        call!(matmul(x = randn(&[2, 1500, 90]), y = randn(&[90]))),
        call!(linear(x = randn(&[3, 70, 90]), weight = randn(&[150, 90]), bias = randn(&[150]))),
        call!(outer(x = randn(&[300]), y = randn(&[250]))),
        call!(scaled_dot_product_attention(query = &query, key = &key, value = &value, is_causal = true)),
        call!(scaled_dot_product_attention(query = &query, key = &key, value = &value, attn_mask = randn(&[70, 140]))),
        call!(scaled_dot_product_attention(
            query = query,
            key = key,
            value = value,
            attn_mask = ops::gt(randn(&[2, 1, 70, 1]), -1.0).unwrap(),
            scale = 0.4,
        )),
        call!(rotary_embedding(x = &x, cos = randn(&[40, 22]), sin = randn(&[40, 22]))),
        call!(rotary_embedding(x = &x, cos = randn(&[40, 22]), sin = randn(&[40, 22]), interleaved = true)),
        call!(embedding(indices = index(50, &[20, 30]), weight = randn(&[50, 128]))),
        call!(one_hot(indices = index(9, &[300, 250]), num_classes = 9_i64)),
        call!(tile(x = randn(&[42, 1, 44]), dims = vec![2_i64, 3, 4, 2])),
        call!(tril(x = &x, diagonal = 3_i64)),
        call!(triu(x = &x, diagonal = -3_i64)),
        call!(pad(x = &x, pad = vec![2_i64, -3, -1, 4], value = 2.0)),
        call!(conv1d(x = randn(&[4, 6, 900]), weight = randn(&[8, 3, 5]), stride = 2_i64, groups = 2_i64)),
        call!(conv2d(x = &image, weight = randn(&[5, 18, 3, 3]), bias = randn(&[5]), padding = 1_i64)),
        call!(conv2d(x = &image, weight = randn(&[18, 1, 2, 3]), stride = 2_i64, dilation = 2_i64, groups = 18_i64)),
        call!(max_pool2d(x = &image, kernel_size = 3_i64, stride = 2_i64, padding = 1_i64, ceil_mode = true)),
        call!(avg_pool2d(x = &image, kernel_size = 3_i64, stride = 2_i64, padding = 1_i64, count_include_pad = false)),
    ];
    for (dim, size) in (0_i64..).zip([42_i64, 40, 44]) {
        let (list, full) = (index(size as usize, &[size as usize]), index(size as usize, &[42, 40, 41]));
        calls.extend([
            call!(cat(tensors = vec![x.clone(), randn(x.shape())], dim = dim)),
            call!(stack(tensors = vec![x.clone(), randn(x.shape())], dim = dim)),
            call!(split(x = &x, sizes = vec![7, 0, size - 7], dim = dim)),
            call!(chunk(x = &x, chunks = 3_i64, dim = dim)),
            call!(flip(x = &x, dims = dim)),
            call!(roll(x = &x, shifts = -7_i64, dims = dim)),
            call!(index_select(x = &x, dim = dim, index = &list)),
            call!(index_add(x = &x, dim = dim, index = list, source = randn(x.shape()))),
            call!(gather(x = &x, dim = dim, index = &full)),
            call!(scatter_add(x = &x, dim = dim, index = full, src = randn(x.shape()))),
            call!(cumsum(x = &x, dim = dim)),
            call!(cumprod(x = near_one(x.shape()), dim = dim)),
            call!(prod(x = near_one(x.shape()), dim = dim)),
            call!(sort(x = &x, dim = dim)),
            call!(topk(x = &x, k = 5_i64, dim = dim)),
        ]);
    }
    calls
}

/// The outputs, and then the gradients for cotangents that every dtype holds exactly.
fn results(call: &Call) -> Result<Vec<Tensor>> {
    let (call, leaves) = call.with_leaves()?;
    let (mut results, mut backward) = (call.run()?, Backward::new());
    opforge::random::seed(1);
    for out in results.iter().filter(|out| out.requires_grad()) {
        backward = backward.seeded(out, ops::randint(-4, 5, out.shape())?.cast(out.dtype())?);
    }
    if !leaves.is_empty() {
        results.extend(backward.gradients(&leaves)?.into_iter().map(|gradient| gradient.expect("every input is used")));
    }
    Ok(results)
}

fn assert_same_results(call: &Call, reference: &Call, tolerance: f64) -> Result<()> {
    for (at, (found, expected)) in results(call)?.iter().zip(results(reference)?).enumerate() {
        assert_close(found, &expected, tolerance, &format!("result {at} of {}", call.op));
    }
    Ok(())
}

#[test]
fn strides_do_not_matter() -> Result<()> {
    let swapped = |a: i64, b: i64| {
        move |x: &Tensor| if x.ndim() < 3 { Ok(x.clone()) } else { x.transpose(a, b)?.contiguous()?.transpose(a, b) }
    };
    let gapped = |x: &Tensor| x.unsqueeze(-1)?.tile(2)?.contiguous()?.select(-1, 1);
    let broadcast = |x: &Tensor| x.narrow(0, 1, 1)?.expand(x.shape());
    for call in calls() {
        for strided in [call.map(swapped(-1, -2))?, call.map(swapped(-2, -3))?, call.map(gapped)?, call.map(broadcast)?]
        {
            assert_same_results(&strided, &strided.map(|x| x.contiguous())?, 1e-12)?;
        }
    }
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_bit() -> Result<()> {
    for call in calls() {
        let call = call.map_floats(|x| x.cast(DType::F32))?;
        let alone = with_threads(1, || results(&call))?;
        assert!(results(&call)?.iter().map(values).eq(alone.iter().map(values)), "{}", call.op);
    }
    Ok(())
}

#[test]
fn narrow_floats_round_only_a_few_times() -> Result<()> {
    for call in calls() {
        for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 1e-3), (DType::BF16, 8e-3)] {
            let narrow = call.map_floats(|x| x.cast(dtype))?;
            assert_same_results(&narrow, &narrow.map_floats(|x| x.cast(DType::F64))?, tolerance)?;
        }
    }
    Ok(())
}

/// The derivatives of order 0 to 3 of a smooth function of the outputs, `step` along `directions` from the inputs.
fn derivatives(call: &Call, directions: &[Tensor], step: f64) -> Result<Vec<f64>> {
    let mut each = directions.iter();
    let (call, leaves) = call.map_floats(|x| x + (each.next().unwrap() * step)?)?.with_leaves()?;
    let total =
        |terms: Vec<Result<Tensor>>| terms.into_iter().try_fold(Tensor::scalar(0.0)?, |sum, term| sum + term?.sum()?);
    let outputs = call.run()?;
    let mut value = total(outputs.iter().filter(|out| out.requires_grad()).map(|out| (out * 0.1)?.sin()).collect())?;
    let mut found = vec![value.item()?];
    for _ in 0..3 {
        value = total(gradients(&value, &leaves)?.iter().zip(directions).map(|(a, b)| a * b).collect())?;
        found.push(value.item()?);
    }
    Ok(found)
}

#[test]
fn three_orders_of_derivatives_match_differences() -> Result<()> {
    const STEP: f64 = 1e-5;
    for call in calls() {
        // A direction that is a rising function of the input keeps the order of its elements, and so crosses no kink.
        let directions = call.with_leaves()?.1.iter().map(|x| x.detach().tanh()).collect::<Result<Vec<_>>>()?;
        let [below, at, above] = [-STEP, 0.0, STEP].map(|step| derivatives(&call, &directions, step).unwrap());
        for order in 1..=3 {
            let (found, expected) = (at[order], (above[order - 1] - below[order - 1]) / (2.0 * STEP));
            let close = (found - expected).abs() <= 1e-5 * expected.abs().max(1.0);
            assert!(close, "derivative {order} of {} is {found}, not {expected}", call.op);
        }
    }
    Ok(())
}

#[test]
fn fused_attention_gradients_match_the_composite_rule() -> Result<()> {
    for call in calls().into_iter().filter(|call| call.op == "scaled_dot_product_attention") {
        let composite = opforge::autograd::CompositeMode::new().scope(|| results(&call))?;
        for (found, expected) in results(&call)?.iter().zip(&composite) {
            assert_close(found, expected, 1e-12, call.op);
        }
    }
    Ok(())
}
