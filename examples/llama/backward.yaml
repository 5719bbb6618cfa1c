- backward_op: frozen_head_loss_grad
  forward: frozen_head_loss
  formula:
    x_grad: out_grad * slope
