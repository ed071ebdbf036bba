// The stem's max pool, fused with its normalisation, and the heads' pooling.

// A window of 3 x 3 with a stride of 2.
struct Pool {
    Size from, to;
    // For each output, the convolution's value that won and its tap. Both are null for inference.
    Pack *winners;
    unsigned *taps;
    int outputs;
};

// A thread's eight taps take four bits each.
KERNEL normalise_and_pool(Norm norm, Pool pool, Pack *output) {
    float affine[2][8];
    find_affine(norm, affine);
    each_pixel(pool.outputs, [&](int pixel) {
        const Position at(pixel, pool.to);
        float largest[8], winners[8] = {};
        unsigned taps = 0;
        EACH(i, 8) largest[i] = -__int_as_float(0x7f800000);
        EACH(tap, 9) {
            // The padding stands in for its neighbour, whose tap it then records.
            const int y = min(max(2 * at.y - 1 + tap / 3, 0), pool.from.height - 1);
            const int x = min(max(2 * at.x - 1 + tap % 3, 0), pool.from.width - 1);
            const unsigned own = (y - 2 * at.y + 1) * 3 + x - 2 * at.x + 1;
            const Pack values = norm.convolved[place(pixel_at(at.image, y, x, pool.from))];
            EACH(i, 8) {
                const float value = values[i] * affine[0][i] + affine[1][i];
                if (value <= largest[i]) continue;
                largest[i] = value;
                winners[i] = values[i];
                taps = taps & ~(15u << 4 * i) | own << 4 * i;
            }
        }
        finish(norm, largest, output, pixel, pool.outputs);
        if (!pool.winners) return;
        pool.winners[place(pixel)] = pack(winners);
        pool.taps[place(pixel)] = taps;
    });
}

// `gradient` is the pooled map's, behind the ReLU. A pixel lies in at most 2 x 2 windows.
KERNEL unpool_gradient(Norm norm, NormGradients gradients, Pool pool, const Pack *gradient) {
    float mix[3][8];
    find_mix(norm, gradients, mix);
    each_pixel(norm.pixels, [&](int pixel) {
        const Position at(pixel, pool.from);
        const Pack convolved = norm.convolved[place(pixel)];
        float values[8];
        EACH(i, 8) values[i] = mix[1][i] * convolved[i] + mix[2][i];
        EACH(corner, 4) {
            const int y = at.y / 2 + corner / 2, x = at.x / 2 + corner % 2;
            const int row = at.y - 2 * y + 1, column = at.x - 2 * x + 1;
            const int window = pixel_at(at.image, y, x, pool.to);
            const bool covers = row >= 0 && column >= 0 && window >= 0;
            const unsigned taps = covers ? pool.taps[place(window)] : ~0u;
            const Pack slopes = covers ? gradient[place(window)] : Pack{};
            EACH(i, 8) if ((taps >> 4 * i & 15) == row * 3 + column) {
                values[i] += mix[0][i] * slopes[i];
            }
        }
        norm.convolved[place(pixel)] = pack(values);
    });
}

// These two take f32, and a thread for each channel of each image.
struct Column {
    size_t in_map, in_pooled;

    Column(int index, int pixels, int channels)
        : in_map(size_t(index / channels) * pixels * channels + index % channels),
          in_pooled(index + index / channels * channels) {}
};

KERNEL concat_pool(const float *map, float *pooled, int columns, int pixels, int channels) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= columns) return;
    const Column column(index, pixels, channels);
    float largest = map[column.in_map], sum = 0;
#pragma unroll 8
    for (int pixel = 0; pixel < pixels; pixel++) {
        const float value = map[column.in_map + size_t(pixel) * channels];
        largest = fmaxf(largest, value);
        sum += value;
    }
    pooled[column.in_pooled] = largest;
    pooled[column.in_pooled + channels] = sum / pixels;
}

KERNEL concat_pool_gradient(const float *__restrict__ map, const float *pooled,
                            const float *gradient, float *__restrict__ result, int columns,
                            int pixels, int channels) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= columns) return;
    const Column column(index, pixels, channels);
    const float largest = pooled[column.in_pooled];
    const float of_mean = gradient[column.in_pooled + channels] / pixels;
    float unclaimed = gradient[column.in_pooled];
#pragma unroll 8
    for (int pixel = 0; pixel < pixels; pixel++) {
        const size_t at = column.in_map + size_t(pixel) * channels;
        const float claimed = map[at] == largest ? unclaimed : 0;
        unclaimed -= claimed;
        result[at] = claimed + of_mean;
    }
}
