// What lies between a transformer's multiplications.
//
// The residual stream and its gradient are f32, and all else is Real. Lengths count Packs. A kernel
// has a thread for each Pack, or a warp for each row. Sums over the rows are left to cuBLAS.

constexpr int WARP = 32;

unsigned own_pack() { return blockIdx.x * THREADS + threadIdx.x; }
unsigned own_row() { return blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP; }

// The Packs of its warp's row that a thread takes.
#define ALONG(at, width) for (unsigned at = threadIdx.x % WARP; at < (width); at += WARP)

float warp_sum(float value) {
    EACH(i, 5) value += __shfl_xor_sync(~0u, value, 1 << i);
    return value;
}

float warp_max(float value) {
    EACH(i, 5) value = fmaxf(value, __shfl_xor_sync(~0u, value, 1 << i));
    return value;
}

Floats or_filled(const Floats *values, size_t at, float filling) {
    if (values) return values[at];
    Floats filled;
    EACH(i, 8) filled.values[i] = filling;
    return filled;
}

// Rounds rows of `length` single values into rows of `width` Packs that end in zeros.
KERNEL round_rows(const float *from, Pack *to, unsigned length, unsigned width, unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    float values[8];
    EACH(i, 8) {
        const unsigned column = at % width * 8 + i;
        values[i] = column < length ? from[size_t(at / width) * length + column] : 0;
    }
    to[at] = pack(values);
}

struct Cutting {
    Size image;
    unsigned patch, prefix, tokens, width;
    // What each colour's byte is multiplied by, and what is then added.
    float gains[3], offsets[3];
};

// A row for each token: zeros for the prefix, and then each patch's normalised pixels.
KERNEL cut_patches(const __grid_constant__ Cutting it, const Byte *images, Pack *rows,
                   unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    const unsigned token = at / it.width % it.tokens, across = it.image.width / it.patch;
    const unsigned top = (token - it.prefix) / across * it.patch;
    const unsigned left = (token - it.prefix) % across * it.patch;
    const Byte *image = images + size_t(at / it.width / it.tokens) * it.image.height * it.image.width * 3;
    float values[8];
    EACH(i, 8) {
        const unsigned column = at % it.width * 8 + i;
        const unsigned y = column / (3 * it.patch), byte = column % (3 * it.patch);
        values[i] = 0;
        if (token >= it.prefix && y < it.patch) {
            const Byte value = image[((top + y) * it.image.width + left) * 3 + byte];
            values[i] = value * it.gains[byte % 3] + it.offsets[byte % 3];
        }
    }
    rows[at] = pack(values);
}

// base + gain * (update + bias), where `base` repeats after `period`. Gain and bias may be null.
KERNEL add_update(const Floats *base, unsigned period, const Pack *update, const Floats *gain,
                  const Floats *bias, Floats *sums, unsigned width, unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    const Floats gains = or_filled(gain, at % width, 1), biases = or_filled(bias, at % width, 0);
    const Pack updates = update[at];
    Floats sum = base[at % period];
    EACH(i, 8) sum.values[i] += gains[i] * (updates[i] + biases[i]);
    sums[at] = sum;
}

// `of_gain` may be null. It has each row's share.
KERNEL update_gradient(const Floats *gradient, const Pack *update, const Floats *gain,
                       const Floats *bias, Pack *of_update, Pack *of_gain, unsigned width,
                       unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    const Floats slopes = gradient[at], gains = gain[at % width], biases = bias[at % width];
    float values[8];
    EACH(i, 8) values[i] = slopes[i] * gains[i];
    of_update[at] = pack(values);
    if (!of_gain) return;
    const Pack updates = update[at];
    EACH(i, 8) values[i] = slopes[i] * (updates[i] + biases[i]);
    of_gain[at] = pack(values);
}

// Takes a row to a mean of 0 and a variance of 1.
struct Standardiser {
    float mean, factor;

    Standardiser(const Floats *row, unsigned width) {
        float sum = 0, squares = 0;
        ALONG(at, width) {
            const Floats values = row[at];
            EACH(i, 8) sum += values[i];
        }
        mean = warp_sum(sum) / (8 * width);
        ALONG(at, width) {
            const Floats values = row[at];
            EACH(i, 8) squares += (values[i] - mean) * (values[i] - mean);
        }
        factor = rsqrtf(warp_sum(squares) / (8 * width) + LAYER_EPSILON);
    }

    Floats operator()(Floats values) const {
        EACH(i, 8) values.values[i] = (values[i] - mean) * factor;
        return values;
    }
};

// One of the two outputs is null.
KERNEL layer_norm(const Floats *input, const Floats *scale, const Floats *shift, Pack *rounded,
                  Floats *exact, unsigned width, unsigned rows) {
    if (own_row() >= rows) return;
    const size_t first = size_t(own_row()) * width;
    const Standardiser standard(input + first, width);
    ALONG(at, width) {
        const Floats scales = scale[at], shifts = shift[at];
        Floats values = standard(input[first + at]);
        EACH(i, 8) values.values[i] = values[i] * scales[i] + shifts[i];
        if (rounded) rounded[first + at] = pack(values.values);
        if (exact) exact[first + at] = values;
    }
}

// `of_input` includes `bypass`, which may be null. `of_scale` has each row's share.
KERNEL layer_norm_gradient(const Floats *input, const Floats *scale, const Pack *gradient,
                           const Floats *bypass, Floats *of_input, Pack *of_scale, unsigned width,
                           unsigned rows) {
    if (own_row() >= rows) return;
    const size_t first = size_t(own_row()) * width;
    const Standardiser standard(input + first, width);
    float mean = 0, lean = 0;
    ALONG(at, width) {
        const Floats values = standard(input[first + at]), scales = scale[at];
        const Pack slopes = gradient[first + at];
        float shares[8];
        EACH(i, 8) {
            shares[i] = slopes[i] * values[i];
            mean += slopes[i] * scales[i], lean += shares[i] * scales[i];
        }
        of_scale[first + at] = pack(shares);
    }
    mean = warp_sum(mean) / (8 * width), lean = warp_sum(lean) / (8 * width);
    ALONG(at, width) {
        const Floats values = standard(input[first + at]), scales = scale[at];
        const Pack slopes = gradient[first + at];
        Floats sum = or_filled(bypass, first + at, 0);
        EACH(i, 8) sum.values[i] += standard.factor * (slopes[i] * scales[i] - mean - values[i] * lean);
        of_input[first + at] = sum;
    }
}

float normal_below(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }

KERNEL gelu(const Pack *input, const Floats *bias, Pack *output, unsigned width, unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    const Pack inputs = input[at];
    Floats values = bias[at % width];
    EACH(i, 8) {
        const float x = inputs[i] + values[i];
        values.values[i] = x * normal_below(x);
    }
    output[at] = pack(values.values);
}

// It overwrites the output's `gradient` with the input's.
KERNEL gelu_gradient(const Pack *input, const Floats *bias, Pack *gradient, unsigned width,
                     unsigned packs) {
    const unsigned at = own_pack();
    if (at >= packs) return;
    const Pack inputs = input[at], slopes = gradient[at];
    Floats values = bias[at % width];
    EACH(i, 8) {
        const float x = inputs[i] + values[i];
        values.values[i] = slopes[i] * (normal_below(x) + x * 0.39894228f * __expf(-0.5f * x * x));
    }
    gradient[at] = pack(values.values);
}
