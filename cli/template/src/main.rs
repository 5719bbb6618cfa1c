use opforge::Tensor;

fn main() -> opforge::Result<()> {
    let gate = Tensor::vector(&[-1.0_f32, 2.0])?.requiring_grad()?;
    let up = Tensor::vector(&[3.0_f32, 4.0])?;
    let out = CRATE::reglu(&gate, &up)?;
    out.sum()?.backward()?;
    println!("reglu:     {out}");
    println!("gate_grad: {}", gate.grad()?.expect("gate has one"));
    Ok(())
}
