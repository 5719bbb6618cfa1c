- backward_op: unit_rows_grad
  forward: unit_rows
  formula: |
    let unit = x * scale;
    let x_grad = scale * (out_grad * gain - unit * sum(out_grad * gain * unit));
    let gain_grad = out_grad * unit;

- backward_op: project_grad
  forward: project
  kernel: project_grad
  reads: {x_grad: weight, weight_grad: x}
  composite:
    x_grad: out_grad * weight
    weight_grad: out_grad * x
