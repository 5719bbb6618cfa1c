# Ops of our own, in the form of PaddlePaddle's files.

- op : cube
  args : (Tensor x)
  output : Tensor
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : cube
    data_type : x
  inplace : (x -> out)
  backward : cube_grad
  interfaces : some::Interface

- op : blend
  args : (Tensor x, Tensor y, Tensor bias, float alpha = 1.0f/4)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [x]
  kernel :
    func : blend
  optional : bias
  backward : blend_grad

- op : times
  args : (Tensor x, Scalar(float) factor = 2.0f, str mode = "plain#1")
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : times
  backward : times_grad

- op : total
  args : (Tensor x)
  output : Tensor(spare), Tensor(out)
  infer_meta :
    func : TotalInferMeta
  kernel :
    func : total
  intermediate : spare
  data_transform :
    skip_transform : x
  backward : total_grad

- op : twice
  args : (Tensor x, Place place = {})
  output : Tensor(out)
  invoke : times(x, 2.0f)

- op : descend_
  args : (Tensor param, Tensor grad, Tensor spare,
    float lr = 0.5f)
  output : Tensor(param_out), Tensor(spare_out)
  infer_meta :
    func : DescendInferMeta
  kernel :
    func : descend {dense, dense, dense -> dense, dense}
  optional : spare, spare_out
  inplace : (param -> param_out), (spare -> spare_out)

- op : greet
  args : (Tensor x, str[] names = {})
  output : Tensor(out)
  kernel :
    func : greet
