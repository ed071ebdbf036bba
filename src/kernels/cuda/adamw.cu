// AdamW for many tensors at once, which also keeps cuDNN's copy of the weights up to date.

// Weights are rows x outputs, where a row is a tap and an input. cuDNN has them output by output,
// `length` apart, with each `group` of rows padded to `padded`.
struct Packing {
    int outputs, group, padded, length;

    size_t at(int row, int output) const {
        return size_t(output) * length + row / group * padded + row % group;
    }
};

KERNEL pack_weights(Packing packing, const float *values, Real *packed, int count) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    packed[packing.at(index / packing.outputs, index % packing.outputs)] = narrow(values[index]);
}

KERNEL unpack_weights(Packing packing, const Real *packed, float *values, int count) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count) return;
    values[index] = widen(packed[packing.at(index / packing.outputs, index % packing.outputs)]);
}

struct Factors {
    float beta1, beta2, kept, rate, unbias, epsilon;
};

// Where `packed` is null, the gradient is f32 and lies as the value does. Otherwise it is packed.
struct Tracked {
    float *value, *mean, *square;
    const void *gradient;
    Real *packed;
    Packing packing;
    int count, first_block;
};

// Kernels take at most 4 kB of arguments.
struct Batch {
    Tracked tensors[TENSORS_AT_ONCE];
};

// A block takes TILE x TILE values, and transposes the packed ones in shared memory.
KERNEL adamw(const __grid_constant__ Batch batch, int tensors, const Factors *table) {
    constexpr int APART = THREADS / TILE, EACH_THREAD = TILE / APART;
    __shared__ float tile[TILE][TILE + 1];
    int which = 0;
    for (int jump = 32; jump > 0; jump /= 2) {
        const int next = which + jump;
        if (next < tensors && batch.tensors[next].first_block <= blockIdx.x) which = next;
    }
    const Tracked &it = batch.tensors[which];
    const Factors factors = table[which];
    const int outputs = it.packing.outputs, block = blockIdx.x - it.first_block;
    const int top = block / (outputs / TILE) * TILE, left = block % (outputs / TILE) * TILE;
    const int fast = threadIdx.x % TILE, slow = threadIdx.x / TILE;
    const int first = (top + slow) * outputs + left + fast, step = APART * outputs;
    const bool transposes = it.packed && (top + fast) * outputs < it.count;
    const size_t first_packed = it.packing.at(top + fast, left + slow);
    const size_t packed_step = APART * it.packing.length;

    float values[EACH_THREAD], means[EACH_THREAD], squares[EACH_THREAD], gradients[EACH_THREAD];
    EACH(i, EACH_THREAD) if (const int at = first + i * step; at < it.count) {
        values[i] = it.value[at], means[i] = it.mean[at], squares[i] = it.square[at];
        if (!it.packed) gradients[i] = static_cast<const float *>(it.gradient)[at];
    }
    EACH(i, EACH_THREAD) if (transposes) {
        const Real *packed = static_cast<const Real *>(it.gradient);
        tile[fast][slow + i * APART] = widen(packed[first_packed + i * packed_step]);
    }
    __syncthreads();
    EACH(i, EACH_THREAD) if (const int at = first + i * step; at < it.count) {
        float &shared = tile[slow + i * APART][fast];
        const float gradient = it.packed ? shared : gradients[i];
        const float mean = factors.beta1 * means[i] + (1 - factors.beta1) * gradient;
        const float square = factors.beta2 * squares[i] + (1 - factors.beta2) * gradient * gradient;
        const float change = factors.rate * mean / (sqrtf(square * factors.unbias) + factors.epsilon);
        it.value[at] = shared = factors.kept * values[i] - change;
        it.mean[at] = mean, it.square[at] = square;
    }
    __syncthreads();
    EACH(i, EACH_THREAD) if (transposes) {
        it.packed[first_packed + i * packed_step] = narrow(tile[fast][slow + i * APART]);
    }
}
