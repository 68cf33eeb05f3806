// A probe that counts its lanes and then overwrites every register that the calling convention lets it, as far as
// the 64 VGPRs of a gfx900 workgroup of 1,024 work-items go.

unsigned long calls;

#define V(n) __asm__ volatile("v_mov_b32 v" #n ", -5" ::: "v" #n);
#define S(n) __asm__ volatile("s_mov_b32 s" #n ", -7" ::: "s" #n);
#define A(n) __asm__ volatile("v_accvgpr_write_b32 a" #n ", -9" ::: "a" #n);
#define TEN(R, tens) R(tens##0) R(tens##1) R(tens##2) R(tens##3) R(tens##4) R(tens##5) R(tens##6) R(tens##7) R(tens##8) R(tens##9)

void clobber(void) {
    __atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
    TEN(V, ) TEN(V, 1) TEN(V, 2) TEN(V, 3) V(48) V(49) V(50) V(51) V(52) V(53) V(54) V(55)
    S(4) S(5) S(6) S(7) S(8) S(9) TEN(S, 1) TEN(S, 2)
#ifdef AGPRS
    TEN(A, ) TEN(A, 1) TEN(A, 2) A(30) A(31)
#endif
    __asm__ volatile("s_mov_b32 vcc_lo, -3\ns_mov_b32 vcc_hi, -3\ns_mov_b32 m0, -3\ns_cmp_eq_u32 0, 1"
                     ::: "vcc", "m0", "scc");
}

// The same with a stack, a further call and all that a function is told about the dispatch.
static __attribute__((noinline)) unsigned deep(unsigned seed) {
    volatile unsigned table[8];
    table[seed % 8] = seed;
    return table[seed % 8];
}

void clobber_with_stack(void) {
    unsigned seed = __builtin_amdgcn_workitem_id_x() + __builtin_amdgcn_workgroup_id_y() +
                    __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_grid_size_x();
    if (deep(seed) == seed)
        clobber();
}
