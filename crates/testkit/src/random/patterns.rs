//! The templates of C code that random kernels are made of. `$name` is a hole, which the writer fills:
//!
//! | Hole | Filled with |
//! |---|---|
//! | `$x` | An expression of the pattern's own type |
//! | `$u32`, `$f16`, ... | An expression of that type |
//! | `$if` | A condition |
//! | `$T`, `$U`, `$BITS` | The pattern's type, its unsigned twin, and its width |
//! | `$f` | The suffix of the type's math builtins |
//! | `$n` | A constant below the width |
//! | `$block` | Statements |
//! | `$write`, `$read` | The half of the shared slots that this phase writes, and the one that it reads |
//!
//! Every pattern is free of undefined behaviour with `-fwrapv`, and exact in IEEE arithmetic.

pub const INTEGER: &[&str] = &[
    "$x + $x",
    "$x - $x",
    "$x * $x",
    "$x * $x + $x",
    "$x + $x + $x",
    "-$x",
    "~$x",
    "$x & $x",
    "$x | $x",
    "$x ^ $x",
    "$x & ~$x",
    "$x | ~$x",
    "~($x ^ $x)",
    "$x & $x | $x",
    "$x ^ $x ^ $x",
    "({ $T m_ = $x; $x & m_ | $x & ~m_; })",
    "($U)$x << $u32 % $BITS",
    "$x >> $u32 % $BITS",
    "(($U)$x << $n) + $x",
    "($U)$x << $n | $x",
    "$x >> $n",
    "$x >> $n & ((u64)1 << $n) - 1",
    "($T)(($U)$x << $n) >> $n",
    "DIVIDE($T, $x, /, $x)",
    "DIVIDE($T, $x, %, $x)",
    "$x / ($n + 3)",
    "$x % ($n + 3)",
    "MIN($x, $x)",
    "MAX($x, $x)",
    "MAX(($T)MAX($x, $x), $x)",
    "MIN(($T)MAX($x, ($T)$n), ($T)100)",
    "({ $T a_ = $x, b_ = $x; a_ > b_ ? a_ - b_ : b_ - a_; })",
    "({ $T a_ = $x; a_ < 0 ? -a_ : a_; })",
    "__builtin_elementwise_add_sat($x, $x)",
    "__builtin_elementwise_sub_sat($x, $x)",
    "__builtin_rotateleft$BITS($x, $x)",
    "__builtin_bitreverse$BITS($x)",
    "__builtin_popcountg(($U)$x)",
    "__builtin_clzg(($U)$x, $BITS)",
    "__builtin_ctzg(($U)$x, $BITS)",
    "$x + $if",
    "$x - $if",
    "$if ? $x : $x",
];

pub const INTEGER_32: &[&str] = &[
    "(u64)$u32 * $u32 >> 32",
    "(i64)$i32 * $i32 >> 32",
    "($x & 0xffffff) * ($x & 0xffffff) + $x",
    "($i32 >> 8) * ($i32 >> 8)",
    "__builtin_bswap32($x)",
    "$x & 0xff00ff | (u32)$u8 << 8 | (u32)$u8 << 24",
    "$u16 | (u32)$u16 << 16",
    "((u64)$u32 << 32 | $u32) >> $u32 % 32",
    "$u8 * $u8 + $u8 * $u8 + $x",
    "CAST(u32, CAST(u16x2, $x) * CAST(u16x2, $x) + CAST(u16x2, $x))",
    "CAST(u32, CAST(i16x2, $x) - CAST(i16x2, $x))",
    "CAST(u32, CAST(i16x2, $x) >> (CAST(i16x2, $x) & 15))",
    "CAST(u32, MIN(CAST(i16x2, $x), CAST(i16x2, $x)))",
    "CAST(u32, MAX(CAST(u16x2, $x), CAST(u16x2, $x)))",
    "CAST(u32, __builtin_elementwise_add_sat(CAST(u16x2, $x), CAST(u16x2, $x)))",
    "({ f16x2 v_ = (f16x2){$f16, $f16} * (f16x2){$f16, $f16} + $f16; BITS(u16, v_[0]) | BITS(u16, v_[1]) << 16; })",
    "({ f32x2 v_ = (f32x2){$f32, $f32} * (f32x2){$f32, $f32} + $f32; BITS(u32, v_[0]) - BITS(u32, v_[1]); })",
    "((u32x4){$x, $x, $x, 9})[$u32 % 4]",
    "constants[$u32 % 8]",
    "recurse($u32 % 5, $x)",
];

pub const INTEGER_64: &[&str] = &[
    "(u64)$u32 * $u32 + $x",
    "(i64)$i32 * $i32 + $x",
    "(unsigned __int128)$u64 * $u64 >> 64",
    "(u64)$u32 << 32 | $u32",
    "__builtin_bswap64($x)",
];

pub const FLOAT: &[&str] = &[
    "$x + $x",
    "$x - $x",
    "$x * $x",
    "-$x * $x",
    "__builtin_fabs$f($x) + $x",
    "$x - __builtin_fabs$f($x)",
    "($T)($x + $x) * ($T)2",
    "($T)($x * $x) * ($T)0.5",
    // It is unspecified whether -0 or +0 is the smaller. Adding zero turns either into +0.
    "__builtin_elementwise_minnum($x, $x) + ($T)0",
    "__builtin_elementwise_maxnum($x, $x) + ($T)0",
    "__builtin_elementwise_minnum(__builtin_elementwise_maxnum(($T)($x + $x), ($T)0), ($T)1) + ($T)0",
    "__builtin_elementwise_floor($x)",
    "__builtin_elementwise_ceil($x)",
    "__builtin_elementwise_trunc($x)",
    "__builtin_elementwise_rint($x)",
    "__builtin_elementwise_copysign($x, ($T)$i8)",
    "FLOAT($T, ($U)$u64)",
    "$if ? $x : $x",
];

/// Half precision is left out: the host rounds its `fma` twice, and the GPU's division is not exact.
pub const FLOAT_WIDE: &[&str] = &[
    "$x / $x",
    "__builtin_fma$f($x, $x, $x)",
    "__builtin_fma$f(-$x, $x, -$x)",
    "__builtin_fma$f($f16, $f16, $x)",
    "__builtin_sqrt$f(__builtin_fabs$f($x))",
    "__builtin_round$f($x)",
    "__builtin_ldexp$f($x, $i8)",
];

pub const COMPARISON: &[&str] = &["$x < $x", "$x <= $x", "$x > $x", "$x >= $x", "$x != $x", "!($x < $x)"];

pub const LOGIC: &[&str] = &["$if && $if", "$if || $if", "$if != $if"];

pub const INTEGER_CONDITION: &[&str] = &[
    "$x >> $n & 1",
    "$x % 3 == $x % 3",
    "OVERFLOWS($T, add, $x, $x)",
    "OVERFLOWS($T, sub, $x, $x)",
    "OVERFLOWS($T, mul, $x, $x)",
];

pub const FLOAT_CONDITION: &[&str] = &[
    "$x == $x",
    "__builtin_isunordered($x, $x)",
    "__builtin_islessgreater($x, $x)",
    "__builtin_isfinite($x)",
    "__builtin_isnormal($x)",
];

pub const CONTROL: &[&str] = &[
    "if ($if) $block",
    "if ($if) $block else $block",
    "for (u32 k = $u32 % 4; k; k--) $block",
    "for (u32 k = 0; k < 3; k++) { if ($if) continue; $block if ($if) break; }",
    "{ u32 k = 0; do $block while (++k < 3 && $if); }",
    "switch ($u32 % 5) { case 0: $block break; case 1: sum++; case 3: $block }",
];

pub const PRIVATE: &[&str] = &[
    "words[$u32 % 6] = $u32;",
    "bytes[$u32 % 40] = $u8;",
    "FOLD(sum, words[$u32 % 6] + bytes[$u32 % 40]);",
    "{ u64 wide[3] = {$u64, sum, 5}; wide[$u32 % 3] += $u64; FOLD(sum, wide[$u32 % 3]); }",
    "{ i16 halves[12] = {0}; halves[$u32 % 12] = $i16; FOLD(sum, halves[$u32 % 12]); }",
    "FOLD(sum, through(&words[$u32 % 6], $u32));",
];

/// Statements on memory that other work-items see. `$T` is an unsigned type here.
pub const SHARED: &[&str] = &[
    "shared->slots[$write][item].$T = $x;",
    "FOLD(sum, shared->slots[$read][$u32 % ITEMS].$T);",
    "FOLD(sum, (i$BITS)shared->slots[$read][$u32 % ITEMS].$T);",
    "{ u32 k = $u32 % (ITEMS - 4); FOLD(sum, shared->slots[$read][k].$T - shared->slots[$read][k + 4].$T); }",
    "MINE.own = shared->slots[$read][$u32 % ITEMS];",
    "shared->slots[$write][item] = MINE.own;",
    "MINE.own.$T += $x;",
    "MINE.wide += *(const u32x4 *)&in->u64[$u32 % (TABLE - 1)];",
    "FOLD(sum, through($if ? &MINE.own.u32 : $if ? (u32 *)&shared->slots[$write][item].u32 : words, $u32));",
    "FOLD(sum, __atomic_fetch_add(&MINE.own.$T, $x, RELAXED));",
    "FOLD(sum, __atomic_exchange_n(&shared->slots[$write][item].$T, $x, RELAXED));",
];

/// `$T` is `u32` or `u64` here, `$cells` the cells in LDS or in global memory, and `$own` a word that one item has there.
pub const ATOMIC: &[&str] = &[
    "__atomic_fetch_add(&$cells.$T[$u32 % 4], $x, RELAXED);",
    "__atomic_fetch_add(&$cells.$T[1], $x, RELAXED);",
    "__atomic_fetch_sub(&$cells.$T[2], $x, RELAXED);",
    "__atomic_fetch_xor(&$cells.$T[4 + $u32 % 2], $x, RELAXED);",
    "__atomic_fetch_or(&$cells.$T[6], ($T)1 << $u32 % $BITS, RELAXED);",
    "__atomic_fetch_and(&$cells.$T[7], ~(($T)1 << $u32 % $BITS), RELAXED);",
    "__atomic_fetch_min(&$cells.$T[8], $x, RELAXED);",
    "__atomic_fetch_max(&$cells.$T[9], $x, __ATOMIC_SEQ_CST);",
    "__atomic_fetch_min((i$BITS *)&$cells.$T[10], $x, RELAXED);",
    "__atomic_fetch_max((i$BITS *)&$cells.$T[11], $x, RELAXED);",
    // Each value of the counter is returned exactly once, so the sum of their squares does not depend on the order.
    "{ $T k = __atomic_fetch_add(&$cells.$T[12], 1, RELAXED); __atomic_fetch_add(&$cells.$T[13], k * k, RELAXED); }",
    "{ $T k = 0, add = $x; while (!__atomic_compare_exchange_n(&$cells.$T[14], &k, k + add, 0, RELAXED, RELAXED)); }",
    // Sums of small integers are exact in any order.
    "__atomic_fetch_add(&$cells.f$BITS[0], $i8 / 16, RELAXED);",
    "FOLD(sum, __atomic_fetch_sub(&$own, $x, RELAXED));",
    "FOLD(sum, __atomic_fetch_and(&$own, $x, RELAXED));",
    "FOLD(sum, __atomic_fetch_xor(&$own, $x, __ATOMIC_ACQ_REL));",
    "FOLD(sum, __atomic_fetch_nand(&$own, $x, RELAXED));",
    "FOLD(sum, __atomic_fetch_min(&$own, $x, RELAXED));",
    "FOLD(sum, __atomic_exchange_n(&$own, $x, RELAXED));",
    "{ $T k = $own ^ $if; FOLD(sum, __atomic_compare_exchange_n(&$own, &k, $x, 0, RELAXED, RELAXED)); }",
];
