// The calls of libcublas that opforge makes, with cuBLAS's rules for their arguments. Matrices are column-major.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "stand_in.h"

namespace {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum Type { F32 = 0, F64 = 1, F16 = 2, BF16 = 14 };
enum Compute { COMPUTE_F32 = 68, COMPUTE_F64 = 70, COMPUTE_TF32 = 77 };

struct Handle {
    void* stream;
};

struct Matrices {
    char* start;
    Type type;
    long rows, cols, leading, stride;

    long size() const { return type == F64 ? 8 : type == F32 ? 4 : 2; }
    char* at(long batch, long row, long col) const { return start + (batch * stride + col * leading + row) * size(); }
    bool well_formed() const { return leading >= std::max(1L, rows) && uintptr_t(start) % size() == 0; }

    bool on_device(long count) const {
        if (rows == 0 || cols == 0 || count == 0) return true;
        return stand_in::owns(stand_in::current_device(), start, at(count - 1, rows, cols - 1) - start);
    }

    double get(long batch, long row, long col) const {
        void* place = at(batch, row, col);
        if (type == F64) return *static_cast<double*>(place);
        if (type == F32) return *static_cast<float*>(place);
        if (type == F16) return double(*static_cast<_Float16*>(place));
        float value;
        uint32_t bits = uint32_t(*static_cast<uint16_t*>(place)) << 16;
        return memcpy(&value, &bits, 4), value;
    }

    void set(long batch, long row, long col, double value) const {
        void* place = at(batch, row, col);
        float single = value;
        uint32_t bits;
        memcpy(&bits, &single, 4);
        if (type == F64) *static_cast<double*>(place) = value;
        if (type == F32) *static_cast<float*>(place) = single;
        if (type == F16) *static_cast<_Float16*>(place) = _Float16(single);
        if (type == BF16) *static_cast<uint16_t*>(place) = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};

}  // namespace

extern "C" {

Status cublasGetProperty(int property, int* value) { return *value = property == 0 ? MAJOR : 0, SUCCESS; }

Status cublasCreate_v2(Handle** handle) {
    if (MAJOR > stand_in::driver_version() / 1000) return NOT_INITIALIZED;
    return *handle = new Handle{}, stand_in::current_device() < 0 ? NOT_INITIALIZED : SUCCESS;
}

Status cublasSetStream_v2(Handle* handle, void* stream) { return handle->stream = stream, SUCCESS; }
Status cublasSetMathMode(Handle*, int) { return SUCCESS; }

Status cublasGemmStridedBatchedEx(Handle* handle, int transpose_a, int transpose_b, int m, int n, int k, void* alpha,
                                  char* a_start, Type a_type, int lda, long long a_stride, char* b_start, Type b_type,
                                  int ldb, long long b_stride, void* beta, char* c_start, Type c_type, int ldc,
                                  long long c_stride, int count, Compute compute, int) {
    std::lock_guard<std::mutex> guard(stand_in::lock);
    if (stand_in::check_stream(handle->stream)) return NOT_INITIALIZED;
    Matrices a{a_start, a_type, transpose_a ? k : m, transpose_a ? m : k, lda, a_stride};
    Matrices b{b_start, b_type, transpose_b ? n : k, transpose_b ? k : n, ldb, b_stride};
    Matrices c{c_start, c_type, m, n, ldc, c_stride};
    bool widens = (a_type == F16 || a_type == BF16) && c_type == F32;
    if (a_type != b_type || (a_type != c_type && !widens)) return NOT_SUPPORTED;
    bool is_tf32 = compute == COMPUTE_TF32 && a_type == F32;
    if (!is_tf32 && compute != (a_type == F64 ? COMPUTE_F64 : COMPUTE_F32)) return NOT_SUPPORTED;
    if (std::min({m, n, k, count}) < 0 || !a.well_formed() || !b.well_formed() || !c.well_formed()) return INVALID_VALUE;
    if (count > 1 && c_stride < long(ldc) * n) return INVALID_VALUE;
    if (!a.on_device(count) || !b.on_device(count) || !c.on_device(count)) return EXECUTION_FAILED;
    stand_in::record("product %ld", a.size());

    auto factor = [&](void* host) { return compute == COMPUTE_F64 ? *static_cast<double*>(host) : *static_cast<float*>(host); };
    // cuBLAS may or may not round to TF32's ten bits. This always does.
    auto read = [&](double value) {
        int exponent;
        double mantissa = std::frexp(value, &exponent);
        return is_tf32 ? std::ldexp(std::round(std::ldexp(mantissa, 11)), exponent - 11) : value;
    };
    for (long batch = 0; batch < count; batch++) {
        for (long col = 0; col < n; col++) {
            for (long row = 0; row < m; row++) {
                double sum = 0;
                for (long at = 0; at < k; at++) {
                    sum += read(transpose_a ? a.get(batch, at, row) : a.get(batch, row, at)) *
                           read(transpose_b ? b.get(batch, col, at) : b.get(batch, at, col));
                }
                c.set(batch, row, col, factor(alpha) * sum + (factor(beta) == 0 ? 0 : factor(beta) * c.get(batch, row, col)));
            }
        }
    }
    return SUCCESS;
}
}
