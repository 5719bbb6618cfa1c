namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T gate_0_ = reads[0];
    const T v2 = maximum(gate_0_, of(0.0));
    const T up_3_ = reads[1];
    const T v4 = multiplied(v2, up_3_);
    results[0] = v4;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T gate_0_ = reads[0];
    const T v2 = maximum(gate_0_, of(0.0));
    const T up_3_ = reads[1];
    const T out_grad_5_ = reads[2];
    const T v7 = multiplied(out_grad_5_, up_3_);
    const T v8 = multiplied(out_grad_5_, v2);
    const bool v9 = gate_0_ < of(0.0);
    const bool v10 = gate_0_ == of(0.0);
    const T v12 = multiplied(of(0.5), v7);
    const T v13 = v10 ? v12 : v7;
    const T v14 = v9 ? of(0.0) : v13;
    results[0] = v14;
    results[1] = v8;
}
}
