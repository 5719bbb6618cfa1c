// What every kernel, generated or hand-written, can use. It needs no header, and so no toolkit.

#define DEVICE __device__ __forceinline__

typedef long long i64;
typedef unsigned long long u64;
struct bf16 { unsigned short bits; };
struct f16 { unsigned short bits; };

// ---- Conversions: as Rust's `as`, and to bool by comparing with zero ----

DEVICE double widen(double value) { return value; }
DEVICE float widen(float value) { return value; }
DEVICE i64 widen(i64 value) { return value; }
DEVICE i64 widen(int value) { return value; }
DEVICE i64 widen(signed char value) { return value; }
DEVICE i64 widen(unsigned char value) { return value; }
DEVICE float widen(bool value) { return value; }
DEVICE float widen(bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
DEVICE float widen(f16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <class From> DEVICE void assign(double& to, From from) { to = double(from); }
template <class From> DEVICE void assign(float& to, From from) { to = float(from); }
template <class From> DEVICE void assign(bool& to, From from) { to = from != 0; }
DEVICE void assign(i64& to, i64 from) { to = from; }
template <class From> DEVICE void assign(i64& to, From from) {
    const i64 largest = 0x7fffffffffffffff;
    to = from != from ? 0 : from >= From(largest) ? largest : from <= -From(largest) ? -largest - 1 : i64(from);
}
// On the way to a small integer a float saturates, and an i64 is left to wrap.
template <class From> DEVICE i64 saturated_float(From from, i64 low, i64 high) {
    return from != from ? 0 : from >= From(high) ? high : from <= From(low) ? low : i64(from);
}
DEVICE i64 saturated_float(i64 from, i64, i64) { return from; }
template <class From> DEVICE void assign(int& to, From from) { to = saturated_float(from, -0x80000000LL, 0x7fffffff); }
template <class From> DEVICE void assign(signed char& to, From from) { to = saturated_float(from, -128, 127); }
template <class From> DEVICE void assign(unsigned char& to, From from) { to = saturated_float(from, 0, 255); }
DEVICE void assign(bf16& to, float from) {
    unsigned bits = __float_as_uint(from);
    to.bits = (from != from ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
// An inexact step on the way leaves its last bit set, so that only the last one rounds.
DEVICE void assign(bf16& to, double from) {
    float near = float(from);
    assign(to, __uint_as_float((__float_as_uint(near) - (fabs(near) > fabs(from))) | (near != from)));
}
DEVICE void assign(bf16& to, i64 from) {
    bool is_cut = fabs(double(from)) > 1e15 && (from & 0x7ff) != 0;
    assign(to, double(is_cut ? (from & ~0x7ffLL) | 0x800 : from));
}
DEVICE void assign(f16& to, float from) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(from)); }
DEVICE void assign(f16& to, double from) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(to.bits) : "d"(from)); }
DEVICE void assign(f16& to, i64 from) { assign(to, float(from)); }

template <class To, class From> DEVICE To convert(From from) {
    To to;
    assign(to, widen(from));
    return to;
}

// ---- Maths that C lacks, or has with another meaning ----

DEVICE double infinity() { return __longlong_as_double(0x7ff0000000000000); }
DEVICE double not_a_number() { return __longlong_as_double(0x7ff8000000000000); }

// Signed overflow is undefined in CUDA, so integers wrap as unsigned ones.
template <class N> DEVICE N added(N a, N b) { return a + b; }
template <class N> DEVICE N subtracted(N a, N b) { return a - b; }
template <class N> DEVICE N multiplied(N a, N b) { return a * b; }
template <class N> DEVICE N negated(N a) { return -a; }
DEVICE i64 added(i64 a, i64 b) { return i64(u64(a) + u64(b)); }
DEVICE i64 subtracted(i64 a, i64 b) { return i64(u64(a) - u64(b)); }
DEVICE i64 multiplied(i64 a, i64 b) { return i64(u64(a) * u64(b)); }
DEVICE i64 negated(i64 a) { return i64(0 - u64(a)); }

template <class N> DEVICE N maximum(N a, N b) { return a > b || a != a ? a : b; }
template <class N> DEVICE N minimum(N a, N b) { return a < b || a != a ? a : b; }
template <class N> DEVICE N sign(N a) { return N((a > 0) - (a < 0)); }
template <class N> DEVICE N magnitude(N a) { return fabs(a); }
DEVICE i64 magnitude(i64 a) { return a < 0 ? negated(a) : a; }
template <class N> DEVICE bool is_inf(N a) { return fabs(a) == N(infinity()); }
DEVICE bool is_inf(i64) { return false; }
template <class N> DEVICE bool is_finite(N a) { return a == a && !is_inf(a); }
template <class N> DEVICE N divide(N a, N b) { return a / b; }
DEVICE i64 divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? negated(a) : a / b; }
template <class N> DEVICE N truncated_remainder(N a, N b) { return fmod(a, b); }
DEVICE i64 truncated_remainder(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }

template <class N> DEVICE N floored_remainder(N a, N b) {
    N rest = truncated_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

DEVICE i64 floored_quotient(i64 a, i64 b) {
    i64 rest = truncated_remainder(a, b);
    return divide(a, b) - (rest != 0 && (rest < 0) != (b < 0));
}

template <class N> DEVICE N rounded_down(N a) { return floor(a); }
template <class N> DEVICE N rounded_up(N a) { return ceil(a); }
template <class N> DEVICE N rounded_to_even(N a) { return rint(a); }
template <class N> DEVICE N rounded_to_zero(N a) { return trunc(a); }
DEVICE i64 rounded_down(i64 a) { return a; }
DEVICE i64 rounded_up(i64 a) { return a; }
DEVICE i64 rounded_to_even(i64 a) { return a; }
DEVICE i64 rounded_to_zero(i64 a) { return a; }

template <class N> DEVICE N raised(N a, N b) { return pow(a, b); }
DEVICE i64 raised(i64 a, i64 b) {
    if (b < 0 && a != 1 && a != -1) return 0;
    u64 power = 1, base = a;
    for (u64 bits = magnitude(b); bits != 0; bits >>= 1, base *= base) {
        if (bits & 1) power *= base;
    }
    return power;
}

template <class N> DEVICE N sigmoid(N a) {
    N small = exp(-fabs(a));
    return (a < 0 ? small : N(1)) / (1 + small);
}

// These follow math/special.rs.
DEVICE double inverse_powers(double x, double power) {
    const double bernoulli[] = {1 / 12.0, -1 / 720.0, 1 / 30240.0, -1 / 1209600.0, 1 / 47900160.0,
                                -691 / 1307674368000.0, 1 / 74724249600.0};
    double rest = x + 12, derivative = pow(rest, -power);
    double sum = (power == 1 ? -log(rest) : pow(rest, 1 - power) / (power - 1)) + derivative / 2;
    derivative *= power / rest;
    for (int j = 0; j < 7; j++) {
        sum += bernoulli[j] * derivative;
        derivative *= (power + 2 * j + 1) * (power + 2 * j + 2) / (rest * rest);
    }
    for (int term = 11; term > 0; term--) sum += pow(x + term, -power);
    return sum + pow(x, -power);
}

template <class N> DEVICE N polygamma(N a, N order) {
    if (!(order >= 0 && order < 171)) return N(not_a_number());
    double x = a, power = floor(order) + 1, side = int(power) % 2 ? -1 : 1, fraction = x - floor(x), factor = side;
    for (double term = 2; term < power; term++) factor *= term;
    if (x > -1) return N(factor * inverse_powers(x, power));
    if (fraction == 0 && side < 0) return N(not_a_number());
    double negative = inverse_powers(1 - fraction, power) - inverse_powers(1 - x, power);
    return N(factor * (inverse_powers(fraction, power) + side * negative));
}

template <class N> DEVICE N digamma(N a) { return polygamma(a, N(0)); }

// ---- Random numbers: the CPU's, bit for bit ----

DEVICE u64 random_bits(u64 key, u64 element) {
    u64 z = key + element * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

DEVICE float top_fraction(u64 bits) { return float(unsigned(bits >> 40)) * (1.0f / (1 << 24)); }
DEVICE float uniform(u64 key, u64 element) { return top_fraction(random_bits(key, element)); }

// ---- Faults: the first one is kept for the host to report ----

struct Flag { u64 op, division; i64 index, size; };

struct Faults {
    Flag* flag;
    u64 op;

    DEVICE void report(bool division, i64 index, i64 size) const {
        if (atomicCAS(&flag->op, 0, op) == 0) flag->division = division, flag->index = index, flag->size = size;
    }

    // Whether an index may be used. If not, that is reported.
    DEVICE bool in_range(i64 index, i64 size) const {
        if (index < 0 || index >= size) report(false, index, size);
        return index >= 0 && index < size;
    }
};

// Deals the numbers below `count` out to the threads of a one-dimensional grid.
#define FOR_EACH(name, count) \
    for (i64 name = i64(blockIdx.x) * blockDim.x + threadIdx.x; name < (count); name += i64(gridDim.x) * blockDim.x)
