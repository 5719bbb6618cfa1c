use opforge::Tensor;

fn main() -> opforge::Result<()> {
    let gate = Tensor::from_slice(&[-1.0_f32, 2.0], [2])?.requiring_grad()?;
    let up = Tensor::from_slice(&[3.0_f32, 4.0], [2])?;
    let out = CRATE::reglu(&gate, &up)?;
    out.sum()?.backward()?;
    println!("reglu:     {out}");
    println!("gate_grad: {}", gate.grad()?.expect("gate has one"));
    Ok(())
}
