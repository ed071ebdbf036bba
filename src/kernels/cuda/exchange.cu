// Into maps and out of them: the loader's bytes, and candle's f32 tensors.

struct Fold {
    Size from, to;
    int kernel, stride, pixels;
    // What each colour's byte is multiplied by, and what is then added.
    float gains[3], offsets[3];
};

// Normalises images, and gives each pixel as its channels the `stride` rows of the stem's window
// that begin there. Three channels would leave the tensor cores idle.
KERNEL fold_images(const __grid_constant__ Fold fold, const Byte *images, Pack *folded) {
    const int padding = fold.kernel / 2, row_bytes = 3 * fold.from.width;
    int rows[8], bytes[8];
    float gains[8], offsets[8];
    EACH(i, 8) {
        const int channel = lane() * 8 + i;
        rows[i] = channel / (3 * fold.kernel);
        bytes[i] = channel % (3 * fold.kernel);
        gains[i] = fold.gains[channel % 3];
        offsets[i] = fold.offsets[channel % 3];
    }
    each_pixel(fold.pixels, [&](int pixel) {
        const Position at(pixel, fold.to);
        const Byte *image = images + size_t(at.image) * fold.from.height * row_bytes;
        float values[8];
        EACH(i, 8) {
            const unsigned y = at.y * fold.stride - padding + rows[i];
            const unsigned byte = 3 * (at.x * fold.stride - padding) + bytes[i];
            const bool inside = rows[i] < fold.stride && y < fold.from.height && byte < row_bytes;
            values[i] = inside ? image[y * row_bytes + byte] * gains[i] + offsets[i] : 0;
        }
        folded[place(pixel)] = pack(values);
    });
}

struct alignas(16) Floats {
    float values[8];

    float operator[](int i) const { return values[i]; }
};

KERNEL to_floats(const Pack *map, Floats *floats, int pixels) {
    each_pixel(pixels, [&](int pixel) {
        const Pack values = map[place(pixel)];
        Floats wide;
        EACH(i, 8) wide.values[i] = values[i];
        floats[place(pixel)] = wide;
    });
}

KERNEL from_floats(const Floats *floats, Pack *map, int pixels) {
    each_pixel(pixels, [&](int pixel) {
        const Floats wide = floats[place(pixel)];
        map[place(pixel)] = pack(wide.values);
    });
}
