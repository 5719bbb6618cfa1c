//! Ops for another framework's graph. The generated checks compare each op's first gradients.

use opforge::host::{Call, SizeOrigin};
use opforge::kernel::Context;
use opforge::{DType, Device, ErrorKind, Result, Tensor, kernel, ops};

opforge::define_ops!(
    "
- op: gated
  args: (Tensor gate, Tensor up)
  formula: maximum(gate, 0) * up
  backward: auto

- op: grouped
  args: (Tensor q, Tensor k)
  output: Tensor(out), Tensor(total)
  axes: {q: .. (g r) i d, k: .. g j d, out: .. (g r) i j, total: .. j}
  formula: |
    let out = dot(q, k, d);
    let total = sum(out, g, r, i);
  backward: auto

- op: halved
  args: (Tensor x)
  axes: {x: (n p), out: n}
  sizes: {p: 2}
  formula: sum(x, p)
  backward: auto

- op: noisy_fourth
  args: (Tensor x)
  invoke: dropout(x * x * x * x, 0.5)

- op: broken
  args: (Tensor x)
  kernel: broken_kernel
  backward: none
"
);

#[kernel]
fn broken_kernel(_: &Context, x: &Tensor) -> Result<Tensor> {
    panic!("no good for {x:?}")
}

fn forward(name: &str, inputs: &[&Tensor], trainable: &[usize]) -> Result<(Call, Vec<Tensor>)> {
    let op = OPS.get(name).or_else(|_| ops::OPS.get(name))?;
    let (call, outputs) = Call::forward(op, inputs.iter().map(|&it| it.into()).collect(), trainable)?;
    let tensor = |value| if let opforge::dynamic::Value::Tensor(tensor) = value { tensor } else { unreachable!() };
    Ok((call, outputs.into_iter().map(tensor).collect()))
}

fn hollow(shape: &[usize]) -> Tensor {
    Device::Meta.scope(|| ops::zeros(shape, DType::F32)).unwrap()
}

#[test]
fn a_host_keeps_only_what_the_wanted_gradients_read() -> Result<()> {
    let x = hollow(&[2]);
    let (call, _) = forward("gated", &[&x, &x], &[])?;
    let kept = |trainable: &[usize]| call.retention(trainable).kept;
    assert_eq!([kept(&[]), kept(&[0]), kept(&[1])], [vec![], vec![0, 1], vec![0]]);
    assert_eq!(forward("exp", &[&x], &[])?.0.retention(&[0]).kept, [1]);
    assert_eq!(forward("add", &[&x, &x], &[])?.0.retention(&[0, 1]).kept, [0; 0]);
    Ok(())
}

#[test]
fn shapes_take_no_memory_and_errors_are_those_of_a_real_call() -> Result<()> {
    let (q, k) = (hollow(&[3, 8, 1 << 20, 64]), hollow(&[2, 1 << 20, 64]));
    assert_eq!(forward("grouped", &[&q, &k], &[])?.1[0].shape(), [3, 8, 1 << 20, 1 << 20]);
    assert_eq!(forward("grouped", &[&q, &hollow(&[2, 5, 63])], &[]).unwrap_err().kind(), ErrorKind::Shape);
    assert!(forward("broken", &[&q], &[]).unwrap_err().to_string().contains("give it an `infer_meta`"));
    assert!(q.sum()?.item::<f32>().unwrap_err().to_string().contains("only shapes"));
    Ok(())
}

#[test]
fn a_formula_says_where_its_sizes_come_from() -> Result<()> {
    let origins = |name, inputs: &[&Tensor]| forward(name, inputs, &[])?.0.size_origins();
    let from = |place, dim| SizeOrigin::Input { place, dim };
    assert_eq!(origins("gated", &[&hollow(&[1, 4]), &hollow(&[4, 1])])?.unwrap(), [[from(1, 0), from(0, 1)]]);
    let grouped = origins("grouped", &[&hollow(&[1, 4, 4, 4]), &hollow(&[4, 2, 4, 4])])?.unwrap();
    assert_eq!(grouped, [vec![from(1, 0), from(0, 1), from(0, 2), from(1, 2)], vec![from(1, 0), from(1, 2)]]);
    assert_eq!([origins("halved", &[&hollow(&[4])])?, origins("noisy_fourth", &[&hollow(&[4])])?], [None, None]);
    Ok(())
}

#[test]
fn every_order_of_a_random_composition_has_the_same_draws() -> Result<()> {
    let (x, ones) = (ops::full([64], 1.0, DType::F64)?, ops::ones([64], DType::F64)?);
    for trainable in [&[][..], &[0]] {
        let (call, out) = forward("noisy_fourth", &[&x], trainable)?;
        let (mut gradient, mut inputs) = (call.gradient(&[0], &[0]), vec![x.clone()]);
        for factor in [4.0, 12.0, 24.0] {
            inputs.push(ones.clone());
            assert_eq!(gradient.run(inputs.clone())?[0].to_vec::<f64>()?, (&out[0] * factor)?.to_vec::<f64>()?);
            gradient = gradient.gradient(&[0], &[0]);
        }
    }
    Ok(())
}

#[test]
fn no_result_shares_a_buffer() -> Result<()> {
    let (x, seed) = (ops::ones([2, 3], DType::F32)?, ops::ones([2, 3], DType::F32)?);
    assert!(!forward("contiguous", &[&x], &[])?.1[0].shares_buffer_with(&x));
    let both = forward("add", &[&x, &x], &[])?.0.gradient(&[0, 1], &[0]).run(vec![seed.clone()])?;
    assert!(!both[0].shares_buffer_with(&both[1]) && both.iter().all(|it| !it.shares_buffer_with(&seed)));
    Ok(())
}

#[test]
fn a_panic_and_the_wrong_tensors_are_errors() -> Result<()> {
    let x = ops::ones([2], DType::F32)?;
    assert!(forward("broken", &[&x], &[]).unwrap_err().to_string().contains("panicked: no good"));
    let gradient = forward("gated", &[&x, &x], &[])?.0.gradient(&[1], &[0]);
    let wrong = [vec![], vec![x.clone()], vec![x.cast(DType::F64)?, x.clone()], vec![hollow(&[2]), x.clone()]];
    let kinds = wrong.map(|tensors| gradient.run(tensors).unwrap_err().kind());
    assert_eq!(kinds, [ErrorKind::Argument, ErrorKind::Argument, ErrorKind::Shape, ErrorKind::Device]);
    Ok(())
}
