// What NVRTC gives every source, for g++. It includes nothing, since NVRTC has no standard headers either.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
// One block runs at a time.
#define __shared__ static

struct uint3 { unsigned x, y, z; };
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

namespace stand_in {

using Word = unsigned long long;

// Waits for the lanes in `mask`, and returns the word that lane `source` gave.
Word exchange(unsigned mask, Word word, unsigned source, unsigned width);
unsigned lane();

template <class To, class From> To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// The inline PTX that the stand-in knows, each with its constraints.
inline void cvt_f32_f16_f_h(float& to, unsigned short from) { to = float(bits<_Float16>(from)); }
inline void cvt_rn_f16_f32_h_f(unsigned short& to, float from) { to = bits<unsigned short>(_Float16(from)); }
inline void cvt_rn_f16_f64_h_d(unsigned short& to, double from) { to = bits<unsigned short>(_Float16(from)); }

struct Parameters {
    const char* bytes;
    unsigned long size, used;

    template <class P> P next() {
        P value{};
        used = (used + alignof(P) - 1) / alignof(P) * alignof(P) + sizeof(P);
        if (used <= size) __builtin_memcpy(&value, bytes + used - sizeof(P), sizeof(P));
        return value;
    }
};

// Runs one thread, if the launch gave exactly the bytes that the kernel's parameters take.
template <class... P> bool enter(void (*kernel)(P...), Parameters parameters) {
    // Only braces evaluate their arguments in order.
    struct Call {
        Call(void (*kernel)(P...), Parameters& from, P... values) {
            if (from.used == from.size) kernel(values...);
        }
    };
    Call{kernel, parameters, parameters.next<P>()...};
    return parameters.used == parameters.size;
}

// Where a parameter lies, if the kernel has that many. The host calls it, so its accesses are not checked.
template <class... P> [[gnu::no_sanitize_address]]
bool describe(void (*)(P...), unsigned long index, unsigned long* offset, unsigned long* size) {
    const unsigned long sizes[] = {sizeof(P)..., 0}, alignments[] = {alignof(P)..., 1};
    *offset = *size = 0;
    for (unsigned long at = 0; at <= index && at < sizeof...(P); at++) {
        *offset = (*offset + *size + alignments[at] - 1) / alignments[at] * alignments[at];
        *size = sizes[at];
    }
    return index < sizeof...(P);
}

}  // namespace stand_in

template <class V> V __shfl_sync(unsigned mask, V value, int source, int width = 32) {
    using namespace stand_in;
    return bits<V>(exchange(mask, bits<Word>(value), lane() / width * width + source % width, width));
}

template <class V> V __shfl_down_sync(unsigned mask, V value, unsigned delta, int width = 32) {
    unsigned own = stand_in::lane() % width;
    return __shfl_sync(mask, value, own + delta < unsigned(width) ? own + delta : own, width);
}

template <class V> V __shfl_xor_sync(unsigned mask, V value, int flipped) {
    return __shfl_sync(mask, value, stand_in::lane() ^ flipped);
}

// Threads take turns, so any update is atomic.
inline stand_in::Word atomicCAS(stand_in::Word* place, stand_in::Word expected, stand_in::Word value) {
    stand_in::Word old = *place;
    if (old == expected) *place = value;
    return old;
}

inline float __uint_as_float(unsigned bits) { return stand_in::bits<float>(bits); }
inline unsigned __float_as_uint(float value) { return stand_in::bits<unsigned>(value); }
inline double __longlong_as_double(long long bits) { return stand_in::bits<double>(bits); }
inline stand_in::Word __umul64hi(stand_in::Word a, stand_in::Word b) { return __extension__(unsigned __int128)a * b >> 64; }

#define UNARY(name) \
    extern "C" double name(double); \
    inline float name(float a) { return __builtin_##name##f(a); }
#define BINARY(name) \
    extern "C" double name(double, double); \
    inline float name(float a, float b) { return __builtin_##name##f(a, b); }
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(sqrt) UNARY(erf) UNARY(erfc) UNARY(lgamma)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(hypot) BINARY(atan2) BINARY(fmod)
#undef UNARY
#undef BINARY
inline float rsqrt(float a) { return 1 / sqrt(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline double erfinv(double a) {
    if (!(fabs(a) < 1)) return a / sqrt(1 - fabs(a));
    double size = fabs(a), x = 0;
    // Newton's steps climb to the root from below.
    for (int step = 0; step < 60; step++) {
        x += (size < 0.5 ? size - erf(x) : erfc(x) - (1 - size)) * 0.886226925452758 * exp(x * x);
    }
    return a < 0 ? -x : x;
}
inline float erfinv(float a) { return float(erfinv(double(a))); }
extern "C" double frexp(double, int*);
extern "C" double ldexp(double, int);
inline float frexp(float a, int* exponent) { return __builtin_frexpf(a, exponent); }
inline float ldexp(float a, int exponent) { return __builtin_ldexpf(a, exponent); }
