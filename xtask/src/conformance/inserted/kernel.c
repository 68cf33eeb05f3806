// Kernels with a variety of instructions to insert code next to. They are rewritten and checked, but never run.

#define ID __builtin_amdgcn_workitem_id_x()

static __attribute__((address_space(3), loader_uninitialized)) float tile[64];
static const unsigned table[] = {3, 1, 4, 1, 5, 9, 2, 6};

__attribute__((noinline)) unsigned leaf(unsigned *flat) { return *flat * 3; }
__attribute__((noinline)) unsigned tail(unsigned *flat) { return leaf(flat + 1); }

__attribute__((amdgpu_kernel)) void straight(float *data, unsigned long *sums, int count) {
    tile[ID] = __builtin_amdgcn_rcpf(data[ID]);
    __builtin_amdgcn_s_barrier();
#pragma nounroll
    for (int turn = 0; turn < count; turn++) {
        float mine = tile[ID ^ turn], other = tile[turn];
        if (__builtin_amdgcn_ballot_w64(mine > other))
            data[turn] = mine < 1 ? mine / other : other;
        sums[ID] += table[turn % 8];
    }
}

__attribute__((amdgpu_kernel)) void calling(unsigned *data, unsigned (*pointer)(unsigned *)) {
    data[1] = tail(data) + pointer(data);
}
