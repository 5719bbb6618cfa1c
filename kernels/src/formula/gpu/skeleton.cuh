// What all formula kernels share. It follows the definitions of T, I, DIMS and WIDTH.
//
// A group of 1 to 256 lanes works on each row, and each lane takes WIDTH neighbouring elements at a time: a chunk.
// gridDim.y groups may share a row. Then each reduction takes a launch, or phase, and leaves a partial result for
// each share.

#define UNROLLED(name, count) _Pragma("unroll") for (int name = 0; name < count; name++)

struct Axes { u64 count, sizes[DIMS]; };

// For a constant, `address` is 0 and `value` holds it. Positions and random draws have no address either: they count
// by their strides. A position's `value` is where it starts, and a draw's is its key.
struct Operand { u64 address, value, row_strides[DIMS], col_strides[DIMS]; };

struct Space {
    Faults faults;
    u64* partials;
    // `bound` is the size of the axis whose positions are checked.
    u64 phase, bound, shares, lanes, rows, cols, chunks;
    // The length of the innermost column axis, whose size in `col_axes` counts chunks.
    u64 run;
    // Innermost first.
    Axes row_axes, col_axes;
    // The strides of a tensor in which chunks start at multiples of WIDTH, or zeros.
    u64 guide_rows[DIMS], guide_cols[DIMS];
};

DEVICE T of(double value) { return convert<T>(value); }
DEVICE void unpack(float& to, u64 word) { to = __uint_as_float(unsigned(word)); }
DEVICE void unpack(double& to, u64 word) { to = __longlong_as_double(i64(word)); }
DEVICE void unpack(i64& to, u64 word) { to = i64(word); }

// ---- Finding elements ----

struct Place {
    I at[DIMS];

    DEVICE Place(const Axes& axes, I number) {
        UNROLLED(axis, DIMS) {
            // The outermost axis needs no division, so contiguous data needs none at all.
            I outer = 0;
            if (axis + 1 < int(axes.count)) outer = number / I(axes.sizes[axis]);
            at[axis] = number - outer * I(axes.sizes[axis]);
            number = outer;
        }
    }

    DEVICE I offset(const u64 (&strides)[DIMS]) const {
        I sum = 0;
        UNROLLED(axis, DIMS) sum += at[axis] * I(strides[axis]);
        return sum;
    }
};

struct Chunk : Place {
    // Less than WIDTH at the ends of a run, where it may be none.
    int count;

    DEVICE Chunk(const Space& space, I guide_row, I number) : Place(space.col_axes, number) {
        at[0] *= WIDTH;
        I skew = (guide_row + offset(space.guide_cols)) % WIDTH;
        I end = minimum(I(at[0] + WIDTH - skew), I(space.run));
        at[0] = minimum(at[0] == 0 ? I(0) : I(at[0] - skew), end);
        count = int(end - at[0]);
    }
};

// Lanes past the last row stay to the end, idle, because shuffles and barriers need every thread.
struct Group {
    unsigned lanes, lane;
    I row;
    bool active;

    DEVICE Group(const Space& space) : lanes(unsigned(space.lanes)), lane(threadIdx.x & (lanes - 1)) {
        row = I(blockIdx.x) * (blockDim.x / lanes) + threadIdx.x / lanes;
        active = row < I(space.rows);
    }

    DEVICE bool leads() const { return active && lane == 0 && blockIdx.y == 0; }
};

#define FOR_EACH_CHUNK(number) \
    for (I number = blockIdx.y * group.lanes + group.lane; group.active && number < I(space.chunks); \
         number += gridDim.y * group.lanes)

// ---- Moving elements ----

template <class S> struct alignas(sizeof(S) * WIDTH < 16 ? sizeof(S) * WIDTH : 16) Pack { S items[WIDTH]; };

// An address decides only how a chunk is moved, never who moves it, so it cannot change a sum.
template <class S> DEVICE bool is_packed(const S* first, I step, const Chunk& chunk) {
    return chunk.count == WIDTH && step == 1 && u64(first) % alignof(Pack<S>) == 0;
}

// N is the type in which a value is held: T, or i64 for a whole number.
template <class S, class N> DEVICE void load(N (&values)[WIDTH], const Operand& from, I row, const Chunk& chunk) {
    const S* first = (const S*)from.address + (row + chunk.offset(from.col_strides));
    I step = I(from.col_strides[0]);
    if (!from.address) {
        UNROLLED(item, WIDTH) unpack(values[item], from.value);
    } else if (is_packed(first, step, chunk)) {
        Pack<S> pack = *(const Pack<S>*)first;
        UNROLLED(item, WIDTH) values[item] = convert<N>(pack.items[item]);
    } else {
        UNROLLED(item, WIDTH) values[item] = item < chunk.count ? convert<N>(first[item * step]) : N(0);
    }
}

template <class S, class Op, class N>
DEVICE void store(const N (&values)[WIDTH], const Operand& to, I row, const Chunk& chunk) {
    S* first = (S*)to.address + (row + chunk.offset(to.col_strides));
    I step = I(to.col_strides[0]);
    N earlier[WIDTH] = {};
    if (Op::COMBINES) load<S>(earlier, to, row, chunk);
    Pack<S> pack;
    UNROLLED(item, WIDTH) pack.items[item] = convert<S>(Op::combine(earlier[item], values[item]));
    if (is_packed(first, step, chunk)) {
        *(Pack<S>*)first = pack;
    } else {
        UNROLLED(item, WIDTH) if (item < chunk.count) first[item * step] = pack.items[item];
    }
}

template <class S, class N> DEVICE N load_one(const Operand& from, I row) {
    N value;
    unpack(value, from.value);
    return from.address ? convert<N>(((const S*)from.address)[row]) : value;
}

template <class S, class Op, class N> DEVICE void store_one(N value, const Operand& to, I row) {
    S& place = ((S*)to.address)[row];
    place = convert<S>(Op::combine(Op::COMBINES ? convert<N>(place) : N(0), value));
}

template <class N> DEVICE void positions(N (&values)[WIDTH], const Operand& counter, I row, const Chunk& chunk) {
    u64 first = counter.value + (row + chunk.offset(counter.col_strides));
    UNROLLED(item, WIDTH) values[item] = N(first + item * I(counter.col_strides[0]));
}

DEVICE void draws(T (&values)[WIDTH], const Operand& counter, I row, const Chunk& chunk) {
    I first = row + chunk.offset(counter.col_strides);
    UNROLLED(item, WIDTH) values[item] = T(uniform(counter.value, first + item * I(counter.col_strides[0])));
}

// ---- Reductions, in an order that the launch's shape fixes ----

struct Replace {
    static constexpr bool COMBINES = false;
    template <class N> DEVICE static N combine(N, N b) { return b; }
};

struct Sum {
    static constexpr bool COMBINES = true;
    template <class N> DEVICE static void start(N& total) { total = 0; }
    template <class N> DEVICE static N combine(N a, N b) { return added(a, b); }
};

struct Max {
    static constexpr bool COMBINES = true;
    template <class N> DEVICE static void start(N& total) { total = convert<N>(-infinity()); }
    template <class N> DEVICE static N combine(N a, N b) { return maximum(a, b); }
};

struct Min {
    static constexpr bool COMBINES = true;
    template <class N> DEVICE static void start(N& total) { total = convert<N>(infinity()); }
    template <class N> DEVICE static N combine(N a, N b) { return minimum(a, b); }
};

template <class Op, class N> DEVICE void fold(N& total, const N (&values)[WIDTH], const Chunk& chunk) {
    N own = values[0];
    UNROLLED(item, WIDTH) if (item > 0 && item < chunk.count) own = Op::combine(own, values[item]);
    total = Op::combine(total, own);
}

// Every thread of the block must call it, and each gets its group's result. Blocks are whole warps.
template <class Op, class N> DEVICE N across(const Group& group, N value) {
    __shared__ N of_warps[8];
    int width = minimum(group.lanes, 32u);
    for (int distance = width / 2; distance > 0; distance /= 2) {
        value = Op::combine(value, __shfl_down_sync(0xffffffff, value, distance, width));
    }
    if (group.lanes <= 32) return __shfl_sync(0xffffffff, value, 0, width);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    unsigned first = (threadIdx.x - group.lane) / 32;
    value = of_warps[first];
    for (unsigned warp = 1; warp < group.lanes / 32; warp++) value = Op::combine(value, of_warps[first + warp]);
    __syncthreads();
    return value;
}

template <class N> DEVICE N& partial(const Space& space, const Group& group, int value, u64 share) {
    return *(N*)&space.partials[(value * space.shares + share) * space.rows + group.row];
}

// A lane's part of what an earlier phase left.
template <class Op, class N> DEVICE void earlier(N& total, const Space& space, const Group& group, int value) {
    Op::start(total);
    for (u64 share = group.lane; group.active && share < space.shares; share += group.lanes) {
        total = Op::combine(total, partial<N>(space, group, value, share));
    }
}

// ---- Faults ----

DEVICE void check_index(const Space& space, i64 value) {
    // A position that is not negative arrives as one more, so that zero can mean no fault.
    if (value != 0) space.faults.report(false, value - (value > 0), space.bound);
}

DEVICE void check_division(const Space& space, i64 value) {
    if (value != 0) space.faults.report(true, 0, 0);
}
