namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T gate_0_ = read0;
    const T v3_ = maximum(gate_0_, of(0.0));
    const T up_4_ = read1;
    const T v5_ = multiplied(v3_, up_4_);
    result0 = v5_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {
    const T gate_0_ = read0;
    const T v3_ = maximum(gate_0_, of(0.0));
    const T up_4_ = read1;
    const T out_grad_7_ = read2;
    const T v8_ = multiplied(out_grad_7_, up_4_);
    const T v9_ = multiplied(out_grad_7_, v3_);
    const bool v10_ = gate_0_ < of(0.0);
    const bool v11_ = gate_0_ == of(0.0);
    const T v13_ = multiplied(of(0.5), v8_);
    const T v14_ = v11_ ? v13_ : v8_;
    const T v15_ = v10_ ? of(0.0) : v14_;
    result0 = v15_;
    result1 = v9_;
}
}
