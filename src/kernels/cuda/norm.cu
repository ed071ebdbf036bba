// Batch normalisation with the skip and the ReLU. Each direction is two kernels: one that sums
// over the batch, and one that applies the sums.

// One channel's statistics in one pass, which begin as zeros. The blocks' f32 sums add up in f64,
// where their order makes no difference to the f32 results.
struct ChannelStatistics {
    // The sums of the values and of their squares. The first pixel's value is subtracted from each
    // beforehand, so that the variance does not cancel.
    double sums[2];
    // The sums of the gradient, and of its product with the value less the mean.
    double slopes[2];
    float mean, rstd;
};

struct Norm {
    // The convolution's output. The backward pass turns it into its gradient.
    Pack *convolved;
    // This is null for inference.
    ChannelStatistics *statistics;
    // A bit for each output that the ReLU let through. It is null for inference, or without a ReLU.
    Byte *open;
    const float *scale, *shift;
    float *running_mean, *running_variance;
    int pixels, relu, batch_statistics;

    // Each tile's bits lie together, so that a warp writes whole sectors.
    Byte &open_at(int pixel, int outputs) const {
        return open[(size_t(blockIdx.x) * outputs + pixel) * LANES + lane()];
    }
};

// Has `find` work out COUNT numbers for each of the block's channels, and gives this thread its own.
template <int COUNT, class Find> void per_channel(float (&own)[COUNT][8], Find find) {
    __shared__ float all[COUNT][TILE];
    if (threadIdx.x < TILE) {
        float found[COUNT];
        find(blockIdx.x * TILE + threadIdx.x, found);
        EACH(k, COUNT) all[k][threadIdx.x] = found[k];
    }
    __syncthreads();
    EACH(k, COUNT) EACH(i, 8) own[k][i] = all[k][lane() * 8 + i];
}

// Adds every thread's sums to one field of its channels' statistics.
template <class Field>
void add_up(const float (&sums)[2][8], ChannelStatistics *statistics, Field field) {
    __shared__ float warps[THREADS / 32][2 * TILE];
    EACH(k, 2) EACH(i, 8) {
        float sum = sums[k][i];
        for (int apart = LANES; apart < 32; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
        if (threadIdx.x % 32 < LANES) warps[threadIdx.x / 32][(2 * i + k) * LANES + lane()] = sum;
    }
    __syncthreads();
    if (threadIdx.x < 2 * TILE) {
        float sum = 0;
        EACH(warp, THREADS / 32) sum += warps[warp][threadIdx.x];
        const int row = threadIdx.x / LANES, channel = blockIdx.x * TILE + lane() * 8 + row / 2;
        atomicAdd(field(statistics[channel]) + row % 2, double(sum));
    }
}

// The summing kernels go backwards: the cache still holds the end of what was last written, and
// then holds the start for the next kernel.
KERNEL measure(Norm norm) {
    const Pack first = norm.convolved[place(0)];
    float sums[2][8] = {};
    const auto load = [&](int back) { return norm.convolved[place(norm.pixels - 1 - back)]; };
    sweep<2 * AT_ONCE>(norm.pixels, load, [] {}, [&](int, const Pack &values) {
        EACH(i, 8) {
            const float value = values[i] - first[i];
            sums[0][i] += value;
            sums[1][i] += value * value;
        }
    });
    add_up(sums, norm.statistics, [](ChannelStatistics &own) { return own.sums; });
}

// Moves running statistics towards those of `count` values.
void follow(float &running_mean, float &running_variance, float mean, float variance, int count) {
    running_mean += MOMENTUM * (mean - running_mean);
    running_variance += MOMENTUM * (variance * count / max(count - 1, 1) - running_variance);
}

// Finds each channel's scale and shift, with the statistics folded in. The first row of blocks also
// keeps the statistics for the backward pass, and moves the running ones.
void find_affine(const Norm &norm, float (&affine)[2][8]) {
    per_channel(affine, [&](int channel, float(&found)[2]) {
        const float scale = norm.scale[channel], shift = norm.shift[channel];
        float mean, variance;
        if (norm.batch_statistics) {
            const double *sums = norm.statistics[channel].sums, share = 1.0 / norm.pixels;
            const double off = sums[0] * share;
            mean = widen(reinterpret_cast<const Real *>(norm.convolved)[channel]) + off;
            variance = fmax(sums[1] * share - off * off, 0.0);
        } else {
            mean = norm.running_mean[channel];
            variance = norm.running_variance[channel];
        }
        const float rstd = rsqrtf(variance + EPSILON);
        found[0] = scale * rstd;
        found[1] = shift - mean * found[0];
        if (blockIdx.y > 0 || !norm.statistics) return;
        norm.statistics[channel].mean = mean;
        norm.statistics[channel].rstd = rstd;
        if (!norm.batch_statistics) return;
        follow(norm.running_mean[channel], norm.running_variance[channel], mean, variance,
               norm.pixels);
    });
}

// Rectifies and stores one of `outputs` pixels. A NaN stays one, so that divergence shows.
void finish(const Norm &norm, float (&values)[8], Pack *output, int pixel, int outputs) {
    int open = 0;
    EACH(i, 8) {
        open |= (values[i] > 0) << i;
        if (norm.relu && values[i] < 0) values[i] = 0;
    }
    output[place(pixel)] = pack(values);
    if (norm.open) norm.open_at(pixel, outputs) = open;
}

// `skip` may be null. For inference `output` may be `norm.convolved`.
KERNEL normalise(Norm norm, const Pack *skip, Pack *output) {
    struct Operands {
        Pack convolved, skip;
    };
    float affine[2][8];
    const auto load = [&](int pixel) {
        return Operands{norm.convolved[place(pixel)], skip ? skip[place(pixel)] : Pack{}};
    };
    const auto prepare = [&] { find_affine(norm, affine); };
    sweep<AT_ONCE>(norm.pixels, load, prepare, [&](int pixel, const Operands &in) {
        float values[8];
        EACH(i, 8) values[i] = in.convolved[i] * affine[0][i] + affine[1][i] + in.skip[i];
        finish(norm, values, output, pixel, norm.pixels);
    });
}

// Sums the gradient of `outputs` pixels that were made from `values`. It may come in two shares.
// With `keep`, their sum behind the ReLU replaces the first.
KERNEL measure_gradient(Norm norm, const Pack *values, int outputs, Pack *gradient,
                        const Pack *share, int keep) {
    struct Operands {
        Pack value, gradient, share;
        int open;
    };
    float sums[2][8] = {}, means[8];
    const auto load = [&](int back) {
        const int pixel = outputs - 1 - back;
        const size_t at = place(pixel);
        const int open = norm.open ? norm.open_at(pixel, outputs) : ~0;
        return Operands{values[at], gradient[at], share ? share[at] : Pack{}, open};
    };
    EACH(i, 8) means[i] = norm.statistics[blockIdx.x * TILE + lane() * 8 + i].mean;
    sweep<AT_ONCE>(outputs, load, [] {}, [&](int back, const Operands &in) {
        float slopes[8];
        EACH(i, 8) {
            slopes[i] = in.open >> i & 1 ? in.gradient[i] + in.share[i] : 0;
            sums[0][i] += slopes[i];
            sums[1][i] += slopes[i] * (in.value[i] - means[i]);
        }
        if (keep) gradient[place(outputs - 1 - back)] = pack(slopes);
    });
    add_up(sums, norm.statistics, [](ChannelStatistics &own) { return own.slopes; });
}

struct NormGradients {
    float *scale, *shift;
};

// The convolution's gradient is mix[0] * the output's + mix[1] * its value + mix[2]. The first row
// of blocks also writes the gradients of the scale and the shift.
void find_mix(const Norm &norm, const NormGradients &gradients, float (&mix)[3][8]) {
    per_channel(mix, [&](int channel, float(&found)[3]) {
        const ChannelStatistics own = norm.statistics[channel];
        const float of_shift = own.slopes[0], of_scale = own.slopes[1] * own.rstd;
        found[0] = norm.scale[channel] * own.rstd;
        const float share = norm.batch_statistics ? -found[0] / norm.pixels : 0;
        found[1] = share * of_scale * own.rstd;
        found[2] = share * of_shift - found[1] * own.mean;
        if (blockIdx.y > 0) return;
        gradients.scale[channel] = of_scale;
        gradients.shift[channel] = of_shift;
    });
}

// If `pixels` is 0, it writes only `gradients`.
KERNEL normalise_gradient(Norm norm, NormGradients gradients, const Pack *gradient, int pixels) {
    struct Operands {
        Pack value, gradient;
        int open;
    };
    float mix[3][8];
    const auto load = [&](int pixel) {
        const int open = norm.open ? norm.open_at(pixel, pixels) : ~0;
        return Operands{norm.convolved[place(pixel)], gradient[place(pixel)], open};
    };
    const auto prepare = [&] { find_mix(norm, gradients, mix); };
    sweep<AT_ONCE>(pixels, load, prepare, [&](int pixel, const Operands &in) {
        float values[8];
        EACH(i, 8) {
            const float slope = in.open >> i & 1 ? in.gradient[i] : 0;
            values[i] = mix[0][i] * slope + mix[1][i] * in.value[i] + mix[2][i];
        }
        norm.convolved[place(pixel)] = pack(values);
    });
}
