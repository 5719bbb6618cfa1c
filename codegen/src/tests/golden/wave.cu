namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T x_0_ = read0;
    const T phase_1_ = read1;
    const bool v4_ = scalars[0] != 0;
    const T v5_ = v4_ ? phase_1_ : of(0.0);
    const T v6_ = added(x_0_, v5_);
    const T v7_ = sin(v6_);
    const bool v8_ = scalars[1] != 0;
    const T v10_ = sign(v7_);
    const T v11_ = v8_ ? v7_ : v10_;
    result0 = v11_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {
    const T x_0_ = read0;
    const T phase_1_ = read1;
    const bool v4_ = scalars[0] != 0;
    const T v5_ = v4_ ? phase_1_ : of(0.0);
    const T v6_ = added(x_0_, v5_);
    const bool v8_ = scalars[1] != 0;
    const T out_grad_13_ = read2;
    const T v14_ = cos(v6_);
    const T v15_ = multiplied(out_grad_13_, v14_);
    const bool v16_ = scalars[2] != 0;
    const T v17_ = v16_ ? v15_ : of(0.0);
    const T v18_ = v8_ ? v15_ : of(0.0);
    result0 = v18_;
    result1 = v17_;
}
}
