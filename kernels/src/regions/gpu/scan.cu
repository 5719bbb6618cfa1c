// The state before each step `state = factor * state + term`.

constexpr int MOST_DIMS = 64;
enum { FACTORS, TERMS, STATES, INITIAL, LAST, VIEWS };

// What a chunk does to a state. Its factor's exponent is kept apart, since that may be out of range where no state is.
struct Summary {
    T factor, term;
    i64 exponent;
};

template <class N> DEVICE N scaled(N value, i64 exponent) { return ldexp(value, int(maximum(minimum(exponent, 9999LL), -9999LL))); }
template <> DEVICE i64 scaled(i64 value, i64) { return value; }

// Moves the exponent of a factor into `exponent`.
template <class N> DEVICE N fraction(N factor, i64& exponent) {
    int own = 0;
    factor = frexp(factor, &own);
    exponent += own;
    return factor;
}
template <> DEVICE i64 fraction(i64 factor, i64&) { return factor; }

struct Scan {
    // At the first step of the first lane. There may be no last state.
    T* views[VIEWS];
    i64 apart[3], lanes, steps, chunk, rank;
    struct { i64 size, steps[VIEWS]; } dims[MOST_DIMS];

    DEVICE i64 threads() const { return lanes * ((steps + chunk - 1) / chunk); }

    DEVICE T* lane_of(int view, i64 lane) const {
        T* first = views[view];
        for (int dim = 0; dim < rank; dim++) {
            first += lane % dims[dim].size * dims[dim].steps[view];
            lane /= dims[dim].size;
        }
        return first;
    }

    // Shows `visit` the number, the factor and the term of each of a thread's steps.
    template <class Visit> DEVICE void each_step(i64 thread, Visit visit) const {
        const T *factors = lane_of(FACTORS, thread % lanes), *terms = lane_of(TERMS, thread % lanes);
        i64 first = thread / lanes * chunk, end = minimum(first + chunk, steps);
        for (i64 step = first; step < end; step++) visit(step, factors[step * apart[FACTORS]], terms[step * apart[TERMS]]);
    }
};

extern "C" __global__ void summarize(Summary* summaries, Scan scan) {
    FOR_EACH(thread, scan.threads()) {
        Summary all = {1, 0, 0};
        scan.each_step(thread, [&](i64 step, T factor, T term) {
            // An infinite factor must not meet the zero of a summary that has nothing in it.
            all.term = step % scan.chunk == 0 ? term : added(multiplied(factor, all.term), term);
            all.factor = fraction(multiplied(all.factor, fraction(factor, all.exponent)), all.exponent);
        });
        summaries[thread] = all;
    }
}

extern "C" __global__ void finish(const Summary* summaries, Scan scan) {
    FOR_EACH(thread, scan.threads()) {
        i64 lane = thread % scan.lanes;
        T state = *scan.lane_of(INITIAL, lane), *states = scan.lane_of(STATES, lane);
        for (i64 earlier = lane; earlier < thread; earlier += scan.lanes) {
            Summary chunk = summaries[earlier];
            state = added(scaled(multiplied(chunk.factor, state), chunk.exponent), chunk.term);
        }
        scan.each_step(thread, [&](i64 step, T factor, T term) {
            states[step * scan.apart[STATES]] = state;
            state = added(multiplied(factor, state), term);
        });
        if (scan.views[LAST] && thread + scan.lanes >= scan.threads()) *scan.lane_of(LAST, lane) = state;
    }
}
