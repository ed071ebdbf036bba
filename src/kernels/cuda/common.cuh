// What all kernels share. They include no header, since a user may have only the libraries.
//
// A map is pixels x channels. A block takes TILE channels, and its threads take 8 of them each, in
// SLOTS pixels at a time. The grid is channels / TILE wide, and as high as fills the GPU.

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

constexpr int LANES = TILE / 8, SLOTS = THREADS / LANES;

// The pixels that a thread loads at once. More would not fit in its registers.
constexpr int AT_ONCE = BF16 ? 2 : 1;

typedef unsigned char Byte;

#if BF16
typedef unsigned short Real;

float widen(Real value) { return __uint_as_float(unsigned(value) << 16); }

unsigned narrow_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

Real narrow(float value) { return narrow_pair(value, 0); }
#else
typedef float Real;

float widen(Real value) { return value; }
Real narrow(float value) { return value; }
#endif

// Eight channels of one pixel, as they lie in memory.
struct alignas(16) Pack {
    unsigned words[2 * sizeof(Real)];

#if BF16
    float operator[](int i) const {
        return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    }
#else
    float operator[](int i) const { return __uint_as_float(words[i]); }
#endif
};

Pack pack(const float (&values)[8]) {
    Pack packed;
#if BF16
    EACH(i, 4) packed.words[i] = narrow_pair(values[2 * i], values[2 * i + 1]);
#else
    EACH(i, 8) packed.words[i] = __float_as_uint(values[i]);
#endif
    return packed;
}

int lane() { return threadIdx.x % LANES; }

// The index of this thread's Pack in `pixel`.
size_t place(int pixel) { return (size_t(pixel) * gridDim.x + blockIdx.x) * LANES + lane(); }

// Gives `use` what `load` makes of each of this thread's pixels, with LOADS loads under way.
// `prepare` runs once in every thread, while the first of them are.
template <int LOADS, class Load, class Prepare, class Use>
void sweep(int pixels, Load load, Prepare prepare, Use use) {
    const int step = gridDim.y * SLOTS;
    int first = blockIdx.y * SLOTS + threadIdx.x / LANES;
    decltype(load(0)) loaded[LOADS];
    EACH(i, LOADS) if (first + i * step < pixels) loaded[i] = load(first + i * step);
    prepare();
    while (first < pixels) {
        EACH(i, LOADS) if (first + i * step < pixels) use(first + i * step, loaded[i]);
        first += LOADS * step;
        EACH(i, LOADS) if (first + i * step < pixels) loaded[i] = load(first + i * step);
    }
}

// Calls `use` on each of this thread's pixels, for a kernel that gathers its own operands.
template <class Use> void each_pixel(int pixels, Use use) {
    sweep<1>(pixels, [](int) { return 0; }, [] {}, [&](int pixel, int) { use(pixel); });
}

struct Size {
    int height, width;
};

// A pixel's place among maps of one size.
struct Position {
    int image, y, x;

    Position(unsigned pixel, Size size)
        : image(pixel / size.width / size.height),
          y(pixel / size.width % size.height),
          x(pixel % size.width) {}
};

// The pixel at a place, or -1 outside the map.
int pixel_at(int image, int y, int x, Size size) {
    const bool inside = y >= 0 && y < size.height && x >= 0 && x < size.width;
    return inside ? (image * size.height + y) * size.width + x : -1;
}

// Lets the host queue a pass before the GPU reaches it, so that timing it leaves the host out.
KERNEL stall() {
    for (const long long start = clock64(); clock64() - start < 400000;) {}
}
