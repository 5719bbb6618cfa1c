// Reading and adding at indices, and moving elements about. A tensor is seen as [outer, size, inner].

// There are `picks` indices along the middle dimension: one list for all, or with `each` one for every line.
struct Picks {
    i64 outer, size, inner, picks, each;

    DEVICE i64 index(const i64* indices, i64 line, i64 pick, i64 item) const {
        return indices[each ? (line * picks + pick) * inner + item : pick];
    }
};

extern "C" __global__ void gather(S* out, const S* x, const i64* indices, Picks p, Faults faults) {
    FOR_EACH(i, p.outer * p.picks * p.inner) {
        i64 item = i % p.inner, pick = i / p.inner % p.picks, line = i / p.inner / p.picks;
        i64 index = p.index(indices, line, pick, item);
        out[i] = faults.in_range(index, p.size) ? x[(line * p.size + index) * p.inner + item] : S();
    }
}

// Of the `owners` threads of a line, each writes to its own places and in order, so nothing depends on timing.
template <class Write> DEVICE void each_target(const i64* indices, Picks p, i64 owners, Faults faults, Write write) {
    FOR_EACH(i, p.outer * owners * p.inner) {
        i64 item = i % p.inner, owner = i / p.inner % owners, line = i / p.inner / owners;
        for (i64 pick = 0; pick < p.picks; pick++) {
            i64 index = p.index(indices, line, pick, item);
            if ((index & (owners - 1)) == owner && faults.in_range(index, p.size)) {
                write((line * p.size + index) * p.inner + item, (line * p.picks + pick) * p.inner + item);
            }
        }
    }
}

extern "C" __global__ void add(T* out, const S* source, const i64* indices, Picks p, i64 owners, Faults faults) {
    each_target(indices, p, owners, faults, [&](i64 to, i64 from) { out[to] = added(out[to], convert<T>(source[from])); });
}

extern "C" __global__ void put(S* out, const S* source, const i64* indices, Picks p, i64 owners, Faults faults) {
    each_target(indices, p, owners, faults, [&](i64 to, i64 from) { out[to] = source[from]; });
}

// `ranks` is the running count of the true elements.
extern "C" __global__ void true_positions(i64* out, const i64* ranks, i64 count) {
    FOR_EACH(i, count) {
        if (ranks[i] > (i == 0 ? 0 : ranks[i - 1])) out[ranks[i] - 1] = i;
    }
}

extern "C" __global__ void flip(S* out, const S* x, i64 count, i64 size, i64 inner) {
    FOR_EACH(i, count) out[i] = x[i + (size - 1 - 2 * (i / inner % size)) * inner];
}

extern "C" __global__ void band(S* out, const S* x, i64 count, i64 rows, i64 cols, i64 lowest, i64 highest) {
    FOR_EACH(i, count) {
        i64 diagonal = i % cols - i / cols % rows;
        out[i] = lowest <= diagonal && diagonal <= highest ? x[i] : S();
    }
}
