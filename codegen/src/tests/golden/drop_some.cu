namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T v0 = reads[0];
    const T p_1_ = scalars[0];
    const bool v2 = v0 < p_1_;
    const T x_4_ = reads[1];
    const T v6 = subtracted(of(1.0), p_1_);
    const T v7 = divide(x_4_, v6);
    const T v8 = v2 ? of(0.0) : v7;
    results[0] = v8;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T v0 = reads[0];
    const T p_1_ = scalars[0];
    const bool v2 = v0 < p_1_;
    const T v6 = subtracted(of(1.0), p_1_);
    const T out_grad_9_ = reads[1];
    const bool v11 = !v2;
    const T v12 = divide(out_grad_9_, v6);
    const T v13 = v11 ? v12 : of(0.0);
    results[0] = v13;
}
}
