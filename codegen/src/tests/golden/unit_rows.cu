namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T v1 = multiplied(x_0_, x_0_);
    results[0] = v1;
}
DEVICE void stage1(const T* scalars, const T* reads, T* results) {
    const T v2 = reads[0];
    const T v3 = rsqrt(v2);
    results[0] = v3;
    results[1] = v3;
}
DEVICE void stage2(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T v3 = reads[1];
    const T v4 = multiplied(x_0_, v3);
    const T gain_5_ = reads[2];
    const T v6 = multiplied(v4, gain_5_);
    results[0] = v6;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T gain_5_ = reads[1];
    const T scale_7_ = reads[2];
    const T v8 = multiplied(x_0_, scale_7_);
    const T out_grad_9_ = reads[3];
    const T v10 = multiplied(out_grad_9_, gain_5_);
    const T v11 = multiplied(v10, v8);
    results[0] = v11;
}
DEVICE void stage1(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T gain_5_ = reads[1];
    const T scale_7_ = reads[2];
    const T v8 = multiplied(x_0_, scale_7_);
    const T out_grad_9_ = reads[3];
    const T v10 = multiplied(out_grad_9_, gain_5_);
    const T v12 = reads[4];
    const T v13 = multiplied(v8, v12);
    const T v14 = subtracted(v10, v13);
    const T v15 = multiplied(scale_7_, v14);
    const T v16 = multiplied(out_grad_9_, v8);
    results[0] = v15;
    results[1] = v16;
}
}
