namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T phase_1_ = reads[1];
    const bool v3 = scalars[0] != 0;
    const T v4 = v3 ? phase_1_ : of(0.0);
    const T v5 = added(x_0_, v4);
    const T v6 = sin(v5);
    const bool v7 = scalars[1] != 0;
    const T v8 = sign(v6);
    const T v9 = v7 ? v6 : v8;
    results[0] = v9;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T phase_1_ = reads[1];
    const bool v3 = scalars[0] != 0;
    const T v4 = v3 ? phase_1_ : of(0.0);
    const T v5 = added(x_0_, v4);
    const bool v7 = scalars[1] != 0;
    const T out_grad_10_ = reads[2];
    const T v12 = cos(v5);
    const T v13 = multiplied(out_grad_10_, v12);
    const bool v14 = v7 && v3;
    const T v15 = v14 ? v13 : of(0.0);
    const T v16 = v7 ? v13 : of(0.0);
    results[0] = v16;
    results[1] = v15;
}
}
