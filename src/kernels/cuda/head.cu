// The normalisation in the book's head, on f32 features x images. A warp takes a feature.

struct HeadNorm {
    const float *values, *scale, *shift;
    float *running_mean, *running_variance;
    // The values may be transposed.
    int features, images, feature_step, image_step, batch_statistics;
};

// One feature's values, and their statistics.
struct Feature {
    const HeadNorm &all;
    int index;
    float mean, variance;

    Feature(const HeadNorm &all, int index) : all(all), index(index) {
        if (all.batch_statistics) {
            mean = sum([&](int image) { return all.values[at(image)]; }) / all.images;
            variance = sum([&](int image) { return centred(image) * centred(image); }) / all.images;
        } else {
            mean = all.running_mean[index], variance = all.running_variance[index];
        }
    }

    size_t at(int image) const {
        return size_t(index) * all.feature_step + size_t(image) * all.image_step;
    }

    float centred(int image) const { return all.values[at(image)] - mean; }

    template <class Use> void each(Use use) const {
        for (int image = threadIdx.x % 32; image < all.images; image += 32) use(image);
    }

    template <class Term> float sum(Term term) const {
        float sum = 0;
        each([&](int image) { sum += term(image); });
        for (int apart = 1; apart < 32; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
        return sum;
    }
};

KERNEL normalise_features(const __grid_constant__ HeadNorm all, float *outputs) {
    const int index = (blockIdx.x * THREADS + threadIdx.x) / 32;
    if (index >= all.features) return;
    const Feature feature(all, index);
    const float gain = all.scale[index] * rsqrtf(feature.variance + EPSILON);
    feature.each([&](int image) {
        outputs[size_t(index) * all.images + image] = feature.centred(image) * gain + all.shift[index];
    });
    if (!all.batch_statistics || threadIdx.x % 32 > 0) return;
    follow(all.running_mean[index], all.running_variance[index], feature.mean, feature.variance,
           all.images);
}

// `gradient` and `result` are not transposed.
KERNEL features_gradient(const __grid_constant__ HeadNorm all, NormGradients gradients,
                         const float *gradient, float *result) {
    const int index = (blockIdx.x * THREADS + threadIdx.x) / 32;
    if (index >= all.features) return;
    const Feature feature(all, index);
    const size_t row = size_t(index) * all.images;
    const float rstd = rsqrtf(feature.variance + EPSILON);
    const auto normalised = [&](int image) { return feature.centred(image) * rstd; };
    const float of_shift = feature.sum([&](int image) { return gradient[row + image]; });
    const float of_scale =
        feature.sum([&](int image) { return gradient[row + image] * normalised(image); });
    const float share = all.batch_statistics ? 1.0f / all.images : 0;
    feature.each([&](int image) {
        const float slope = gradient[row + image] - share * (of_shift + of_scale * normalised(image));
        result[row + image] = all.scale[index] * rstd * slope;
    });
    if (threadIdx.x % 32 == 0) gradients.scale[index] = of_scale, gradients.shift[index] = of_shift;
}
