//! A user's own formulas and CUDA, and the stand-in's checks on them.

use opforge::DType::{Bool, F32, I64};
use opforge::kernel::{Array, Context, CudaLaunch, CudaSource};
use opforge::{ErrorKind, Result, Tensor, kernel, synchronize};

use crate::harness::{GPU, assert_fails, compare, on_gpu, on_stand_in, random};

opforge::define_ops!(
    "
- op: scaled_share
  args: (Tensor x, Tensor gain, Tensor offset)
  per_column: gain
  per_row: offset
  reduce: -1
  formula: gain * exp(x) / sum(exp(x)) + offset * index() + uniform()
  backward: auto

- op: reverse
  args: (Tensor x)
  kernel: reverse_cpu
  cuda: reverse_cuda
  backward: reverse_grad

- backward_op: reverse_grad
  forward: reverse
  args: (Tensor out_grad)
  kernel: reverse_grad_cpu
  cuda: reverse_grad_cuda

- op: half_ported
  args: (Tensor x)
  kernel: reverse_cpu
  cuda: reverse_cuda
  backward: half_ported_grad

- backward_op: half_ported_grad
  forward: half_ported
  args: (Tensor out_grad)
  kernel: reverse_grad_cpu

- op: host_only
  args: (Tensor x)
  kernel: reverse_cpu
  backward: none

- op: far_apart
  args: (int step)
  output_dtype: {out: bool}
  kernel: far_apart_cuda
  cuda: far_apart_cuda
"
);

static SOURCE: CudaSource = CudaSource::new(
    r#"
extern "C" __global__ void reverse(S* out, const S* x, i64 count) { FOR_EACH(i, count) out[i] = x[count - 1 - i]; }
extern "C" __global__ void alternate(S* out, i64 step) { FOR_EACH(i, 3) out[i * step] = i % 2; }
"#,
);

#[kernel]
fn reverse_cpu(_: &Context, x: &Tensor) -> Result<Tensor> {
    let mut out = Array::<f64>::copy_of(x)?;
    out.reverse();
    out.into_tensor_as(x.dtype())
}

#[kernel]
fn reverse_cuda(context: &Context, x: &Tensor) -> Result<Tensor> {
    let mut out = context.empty(x.shape(), x.dtype())?;
    SOURCE.kernel("reverse", x.dtype()).output(&mut out).input(x).int(x.numel()).for_each(x.numel())?;
    Ok(out)
}

#[kernel]
fn reverse_grad_cpu(context: &Context, out_grad: &Tensor) -> Result<Tensor> {
    reverse_cpu(context, out_grad)
}

#[kernel]
fn reverse_grad_cuda(context: &Context, out_grad: &Tensor) -> Result<Tensor> {
    reverse_cuda(context, out_grad)
}

/// False, true and false, `step` elements apart.
#[kernel]
fn far_apart_cuda(context: &Context, step: i64) -> Result<Tensor> {
    let mut out = context.empty(&[2 * step as usize + 1], Bool)?;
    SOURCE.kernel("alternate", Bool).output(&mut out).int(step).for_each(3)?;
    out.restrided(&[3], &[step as usize], 0)
}

#[test]
fn a_formula_needs_no_further_line() {
    on_gpu(|| {
        let (x, gain) = (random(&[40, 9], F32), random(&[9], F32));
        for offset in [random(&[40], F32), random(&[], F32)] {
            compare([&x, &gain, &offset], |[x, gain, offset]| scaled_share(x, gain, offset));
        }
        Ok(())
    });
}

#[test]
fn a_kernel_and_its_gradient_take_cuda_bodies() {
    on_gpu(|| {
        compare([&random(&[30, 20], F32)], |[x]| reverse(x.transpose(0, 1)?));
        Ok(())
    });
}

#[test]
fn a_missing_body_is_an_error_that_names_it() {
    on_gpu(|| {
        let x = random(&[3], F32).to_device(GPU)?.requiring_grad()?;
        let error = host_only(&x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("`host_only` has no CUDA body"), "{error}");
        let error = half_ported(&x)?.sum()?.backward().unwrap_err();
        assert!(
            error.to_string().contains("`half_ported_grad` has neither a CUDA body nor a composite rule"),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn positions_pass_32_bits() {
    on_gpu(|| {
        let spread = GPU.scope(|| far_apart((1_i64 << 31) + 5))?;
        assert_eq!(spread.logical_not()?.to_vec::<bool>()?, [true, false, true]);
        Ok(())
    });
}

#[test]
fn mistakes_in_cuda_source_are_errors() {
    on_gpu(|| {
        let launch = |source, name| GPU.scope(|| CudaSource::new(source).kernel(name, F32).for_each(1));
        let error = launch("void f() { undeclared_name(); }", "f").unwrap_err();
        assert!(error.to_string().contains("undeclared_name"), "{error}");
        let error = launch("", "absent").unwrap_err();
        assert!(error.to_string().contains("`absent`"), "{error}");
        let too_many = GPU.scope(|| SOURCE.kernel("alternate", Bool).ints([0, 0]).grid([1, 65536, 1], [1, 1, 1]));
        assert_eq!(too_many.unwrap_err().kind(), ErrorKind::Device);
        Ok(())
    });
}

static FLAWED: CudaSource = CudaSource::new(
    r#"
extern "C" __global__ void overrun(i64* out) { out[threadIdx.x + 1] = 0; }
struct alignas(16) Pair { i64 items[2]; };
extern "C" __global__ void misalign(i64* out) { *(Pair*)(out + 1) = Pair(); }
extern "C" __global__ void diverge(i64* out) { if (threadIdx.x < 7) out[0] = __shfl_sync(0xffffffff, out[1], 0); }
extern "C" __global__ void miscount(i64* out, i64 forgotten) {}
extern "C" __global__ void overflow(i64* out) { i64 one = out[0] + 1; out[1] = one + 0x7fffffffffffffff; }
extern "C" __global__ void narrow(i64* out, int value) { out[0] = value; }
extern "C" __global__ void packed(i64* out, int first, int second) {}
extern "C" __global__ void exchange(i64* out, i64 wait) {
    __shared__ i64 numbers[64];
    numbers[threadIdx.x] = 0;
    __syncthreads();
    numbers[threadIdx.x] = 1;
    if (wait) __syncthreads();
    out[threadIdx.x] = numbers[63 - threadIdx.x];
}
"#,
);

macro_rules! caught {
    ($($test:ident: $kernel:literal,)*) => {$(
        #[test]
        fn $test() {
            // This driver cannot describe a kernel's parameters.
            on_stand_in(|command, _| _ = command.env("STAND_IN_DRIVER", "12030"), || GPU.scope(|| {
                FLAWED.kernel($kernel, I64).output(&mut Tensor::zeros([64], I64)?).grid([1, 1, 1], [64, 1, 1])?;
                assert_eq!(synchronize(GPU).unwrap_err().kind(), ErrorKind::Device);
                Ok(())
            }));
        }
    )*};
}

caught! {
    the_stand_in_catches_an_overrun: "overrun",
    the_stand_in_catches_a_misaligned_vector: "misalign",
    the_stand_in_catches_a_shuffle_that_lanes_skip: "diverge",
    the_stand_in_catches_a_missing_argument: "miscount",
    the_stand_in_catches_a_signed_overflow: "overflow",
}

#[test]
fn a_launch_that_does_not_fit_its_kernel_is_refused() {
    let launch = |name, arguments: fn(CudaLaunch) -> CudaLaunch| {
        let mut out = Tensor::zeros((), I64)?;
        arguments(FLAWED.kernel(name, I64).output(&mut out)).grid([1, 1, 1], [1, 1, 1])?;
        out.item::<i64>()
    };
    let body = || {
        let refused = |result, message| assert_fails(result, ErrorKind::Device, message);
        refused(
            launch("miscount", |it| it),
            "`miscount` does not fit it: its parameters take 2 words of 8 bytes, but 1",
        );
        refused(launch("miscount", |it| it.ints([1, 2])), "but 3 were given");
        refused(launch("narrow", |it| it.float(1.0)), "parameter 2 has 4 bytes");
        refused(launch("narrow", |it| it.int(1_i64 << 31)), "parameter 2 has 4 bytes");
        refused(launch("packed", |it| it.ints([1, 2])), "parameter 3 has 4 bytes");
        assert_eq!(launch("narrow", |it| it.int(-5))?, -5);
        Ok(())
    };
    on_gpu(|| GPU.scope(body));
}

#[test]
fn the_stand_in_shows_a_missing_barrier() {
    let seen = |wait: i32| {
        let mut out = Tensor::zeros([64], I64)?;
        FLAWED.kernel("exchange", I64).output(&mut out).int(wait).grid([1, 1, 1], [64, 1, 1])?;
        out.sum()?.item::<i64>()
    };
    let body = || {
        assert_eq!([seen(1)?, seen(0)?], [64, 32]);
        Ok(())
    };
    on_stand_in(|_, _| {}, || GPU.scope(body));
}
