namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T v0_ = read0;
    const T p_1_ = scalars[0];
    const bool v2_ = v0_ < p_1_;
    const T x_4_ = read1;
    const T v7_ = scalars[1];
    const T v8_ = divide(x_4_, v7_);
    const T v10_ = v2_ ? of(0.0) : v8_;
    result0 = v10_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T v0_ = read0;
    const T p_1_ = scalars[0];
    const bool v2_ = v0_ < p_1_;
    const T v7_ = scalars[1];
    const T out_grad_12_ = read1;
    const bool v13_ = !v2_;
    const T v14_ = divide(out_grad_12_, v7_);
    const T v15_ = v13_ ? v14_ : of(0.0);
    result0 = v15_;
}
}
