// What all formula kernels share. It follows the definitions of T, I, DIMS and WIDTH.
//
// A group of 1 to 256 lanes works on each row, and each lane takes WIDTH neighbouring elements at a time: a chunk.
// gridDim.y groups may share a row. Then each reduction takes a launch, or phase, and leaves a partial result for
// each share.

#define UNROLLED(name, count) _Pragma("unroll") for (int name = 0; name < count; name++)

struct Axes { u64 count, sizes[DIMS]; };

// For a constant, `address` is 0 and `value` holds it. Positions and random draws have no address either: they count
// by their strides, and a draw's `value` is its key.
struct Operand { u64 address, value, row_strides[DIMS], col_strides[DIMS]; };

struct Space {
    Faults faults;
    T* partials;
    u64 phase, shares, lanes, rows, cols, chunks;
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

template <class S> DEVICE void load(T (&values)[WIDTH], const Operand& from, I row, const Chunk& chunk) {
    const S* first = (const S*)from.address + (row + chunk.offset(from.col_strides));
    I step = I(from.col_strides[0]);
    if (!from.address) {
        UNROLLED(item, WIDTH) unpack(values[item], from.value);
    } else if (is_packed(first, step, chunk)) {
        Pack<S> pack = *(const Pack<S>*)first;
        UNROLLED(item, WIDTH) values[item] = convert<T>(pack.items[item]);
    } else {
        UNROLLED(item, WIDTH) values[item] = item < chunk.count ? convert<T>(first[item * step]) : T(0);
    }
}

template <class S> DEVICE void store(const T (&values)[WIDTH], const Operand& to, I row, const Chunk& chunk) {
    S* first = (S*)to.address + (row + chunk.offset(to.col_strides));
    I step = I(to.col_strides[0]);
    Pack<S> pack;
    UNROLLED(item, WIDTH) pack.items[item] = convert<S>(values[item]);
    if (is_packed(first, step, chunk)) {
        *(Pack<S>*)first = pack;
    } else {
        UNROLLED(item, WIDTH) if (item < chunk.count) first[item * step] = pack.items[item];
    }
}

template <class S> DEVICE T load_one(const Operand& from, I row) {
    T value;
    unpack(value, from.value);
    return from.address ? convert<T>(((const S*)from.address)[row]) : value;
}

template <class S> DEVICE void store_one(T value, const Operand& to, I row) { ((S*)to.address)[row] = convert<S>(value); }

DEVICE void positions(T (&values)[WIDTH], const Operand& counter, I row, const Chunk& chunk) {
    I first = row + chunk.offset(counter.col_strides);
    UNROLLED(item, WIDTH) values[item] = T(first + item * I(counter.col_strides[0]));
}

DEVICE void draws(T (&values)[WIDTH], const Operand& counter, I row, const Chunk& chunk) {
    I first = row + chunk.offset(counter.col_strides);
    UNROLLED(item, WIDTH) values[item] = T(uniform(counter.value, first + item * I(counter.col_strides[0])));
}

// ---- Reductions, in an order that the launch's shape fixes ----

struct Sum {
    DEVICE static T identity() { return 0; }
    DEVICE static T combine(T a, T b) { return added(a, b); }
};

struct Max {
    DEVICE static T identity() { return of(-infinity()); }
    DEVICE static T combine(T a, T b) { return maximum(a, b); }
};

struct Min {
    DEVICE static T identity() { return of(infinity()); }
    DEVICE static T combine(T a, T b) { return minimum(a, b); }
};

template <class Op> DEVICE void fold(T& total, const T (&values)[WIDTH], const Chunk& chunk) {
    T own = values[0];
    UNROLLED(item, WIDTH) if (item > 0 && item < chunk.count) own = Op::combine(own, values[item]);
    total = Op::combine(total, own);
}

// Every thread of the block must call it, and each gets its group's result. Blocks are whole warps.
template <class Op> DEVICE T across(const Group& group, T value) {
    __shared__ T of_warps[8];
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

DEVICE T& partial(const Space& space, const Group& group, int value, u64 share) {
    return space.partials[(value * space.shares + share) * space.rows + group.row];
}

// A lane's part of what an earlier phase left.
template <class Op> DEVICE T earlier(const Space& space, const Group& group, int value) {
    T total = Op::identity();
    for (u64 share = group.lane; group.active && share < space.shares; share += group.lanes) {
        total = Op::combine(total, partial(space, group, value, share));
    }
    return total;
}

// ---- Faults ----

DEVICE void check_index(const Space& space, T value) {
    // A position that is not negative arrives as one more, so that zero can mean no fault.
    if (value != 0) space.faults.report(false, convert<i64>(value) - (value > 0), space.cols);
}

DEVICE void check_division(const Space& space, T value) {
    if (value != 0) space.faults.report(true, 0, 0);
}
