// The parts of attention that lie between cuBLAS's multiplications.

// Rows of `heads` x TILE channels also lie as a matrix for each head and image. Those end in rows
// of zeros, up to the `padded` tokens at which cuBLAS is fast.
struct Heads {
    unsigned images, tokens, padded, heads;

    // Says of one Pack of those matrices whether it exists, whether it is a token's or padding, and
    // where it lies in the rows.
    struct Place {
        bool exists, is_token;
        unsigned column;
        size_t in_rows;
    };

    Place find(unsigned at) const {
        const unsigned token = at / LANES % padded, matrix = at / LANES / padded;
        const unsigned head = matrix / images, column = head * LANES + at % LANES;
        const size_t row = size_t(matrix % images) * tokens + token;
        return {head < heads, token < tokens, column, row * heads * LANES + column};
    }
};

// `bias` may be null.
KERNEL split_heads(Heads heads, const Pack *rows, const Floats *bias, Pack *matrices) {
    const Heads::Place place = heads.find(own_pack());
    if (!place.exists) return;
    Floats values = or_filled(place.is_token ? bias : nullptr, place.column, 0);
    if (place.is_token) {
        const Pack given = rows[place.in_rows];
        EACH(i, 8) values.values[i] += given[i];
    }
    matrices[own_pack()] = pack(values.values);
}

KERNEL join_heads(Heads heads, const Pack *matrices, Pack *rows) {
    const Heads::Place place = heads.find(own_pack());
    if (place.exists && place.is_token) rows[place.in_rows] = matrices[own_pack()];
}

// The softmax runs over the first `tokens` of each row. The rest get no weight.
KERNEL softmax(const Floats *scores, Pack *weights, unsigned tokens, unsigned width, unsigned rows) {
    if (own_row() >= rows) return;
    const size_t first = size_t(own_row()) * width;
    const float lowest = -3e38f;
    const auto load = [&](unsigned at) {
        Floats values = scores[first + at];
        EACH(i, 8) if (at * 8 + i >= tokens) values.values[i] = lowest;
        return values;
    };
    float largest = lowest, total = 0;
    ALONG(at, width) {
        const Floats values = load(at);
        EACH(i, 8) largest = fmaxf(largest, values[i]);
    }
    largest = warp_max(largest);
    ALONG(at, width) {
        const Floats values = load(at);
        EACH(i, 8) total += __expf(values[i] - largest);
    }
    const float share = 1 / warp_sum(total);
    ALONG(at, width) {
        Floats values = load(at);
        EACH(i, 8) values.values[i] = __expf(values[i] - largest) * share;
        weights[first + at] = pack(values.values);
    }
}

KERNEL softmax_gradient(const Pack *weights, const Floats *gradient, Pack *of_scores, unsigned width,
                        unsigned rows) {
    if (own_row() >= rows) return;
    const size_t first = size_t(own_row()) * width;
    float mean = 0;
    ALONG(at, width) {
        const Pack shares = weights[first + at];
        const Floats slopes = gradient[first + at];
        EACH(i, 8) mean += shares[i] * slopes[i];
    }
    mean = warp_sum(mean);
    ALONG(at, width) {
        const Pack shares = weights[first + at];
        Floats slopes = gradient[first + at];
        EACH(i, 8) slopes.values[i] = shares[i] * (slopes[i] - mean);
        of_scores[first + at] = pack(slopes.values);
    }
}
