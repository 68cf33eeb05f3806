//! Launches of real kernels whose results are known from a plain computation on the host.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use tempfile::TempDir;

use crate::{Compile, RealFile, workspace_root};

/// The arguments for one `wavetap launch`, with its input files and the result that it must give.
pub struct KnownLaunch {
    /// A short name, for messages.
    pub name: &'static str,
    /// The file that holds the kernel.
    pub input: PathBuf,
    /// What `--kernel` selects it by.
    pub kernel: &'static str,
    /// The number of work-items in the grid.
    pub work_items: u64,
    target: String,
    grid_and_block: [&'static str; 2],
    arguments: Vec<String>,
    expected: Vec<u8>,
    files: TempDir,
}

/// Collects the arguments of a launch.
struct Builder {
    arguments: Vec<String>,
    expected: Vec<u8>,
    files: TempDir,
}

trait Element: Copy {
    fn bytes(self) -> Vec<u8>;
}

macro_rules! elements {
    ($($ty:ty),*) => {$(
        impl Element for $ty {
            fn bytes(self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
        }
    )*};
}

elements!(u16, i32, u32, f32, f64);

fn bytes_of<T: Element>(values: &[T]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bytes()).collect()
}

impl Builder {
    fn new() -> Self {
        Self { arguments: Vec::new(), expected: Vec::new(), files: tempfile::tempdir().expect("a temporary directory") }
    }

    /// Adds arguments that are separated by spaces.
    fn values(mut self, text: &str) -> Self {
        self.arguments.extend(text.split(' ').map(str::to_owned));
        self
    }

    fn file<T: Element>(&self, values: &[T]) -> String {
        let path = self.files.path().join(self.arguments.len().to_string());
        fs::write(&path, bytes_of(values)).expect("an input file");
        path.display().to_string()
    }

    fn input<T: Element>(mut self, values: &[T]) -> Self {
        self.arguments.push(format!("in:{}", self.file(values)));
        self
    }

    /// Adds the output buffer that is checked against `expected`. `first` is its initial contents, if it is also an
    /// input.
    fn result<T: Element>(mut self, first: Option<&[T]>, expected: &[T]) -> Self {
        self.expected = bytes_of(expected);
        let path = self.files.path().join("result");
        self.arguments.push(match first {
            Some(first) => format!("io:{}:{}", self.file(first), path.display()),
            None => format!("out:{}:{}", path.display(), self.expected.len()),
        });
        self
    }

    fn launch(
        self,
        name: &'static str,
        input: PathBuf,
        target: &str,
        kernel: &'static str,
        grid_and_block: [&'static str; 2],
    ) -> KnownLaunch {
        let work_items = grid_and_block.join(",").split(',').map(|size| size.parse::<u64>().expect("a size")).product();
        let Self { arguments, expected, files } = self;
        KnownLaunch {
            name,
            input,
            kernel,
            work_items,
            target: target.to_owned(),
            grid_and_block,
            arguments,
            expected,
            files,
        }
    }
}

impl KnownLaunch {
    /// Kernels of Debian's rocSPARSE and rocRAND, which have code for gfx900, gfx906, gfx908, gfx90a and gfx1030.
    ///
    /// They are a sparse matrix product, a reduction, a scan, a sort, one in double precision, one with atomics, and
    /// a random number generator.
    pub fn shipped(target: &str) -> Vec<Self> {
        [product, reduction, scan, sort, double, atomics, philox].map(|launch| launch(target)).into()
    }

    /// AITER's handwritten product of bfloat16 matrices for gfx942 or gfx950, with MFMA and loads straight to LDS.
    ///
    /// It leaves out a wait state that the manual asks for, so it does not pass `--strict`.
    pub fn handwritten(target: &str) -> Self {
        let ([rows, columns, depth], mut rng) = ([70, 128, 512], Rng::with_seed(7));
        let [a, b] = [rows, columns].map(|count| small_integers(&mut rng, count * depth));
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a * b);
        let product: Vec<f32> = a.chunks(depth).flat_map(|a| b.chunks(depth).map(move |b| dot(a, b))).collect();
        let [a, b]: [Vec<u16>; 2] = [a, b].map(|all| all.iter().map(|value| (value.to_bits() >> 16) as u16).collect());
        // Every argument is padded to 16 bytes.
        let mut builder = Builder::new().result(None, &product).values("u64:0 null u64:0");
        builder = builder.input(&a).values("u64:0").input(&b).values("u64:0");
        let (alpha, strides) = (1f32.to_bits() as usize, [0, 0, 4 * columns, 0, 2 * depth, 0, 2 * depth, 0]);
        for value in [&[alpha, 0][..], &strides, &[rows, columns, depth, 1]].concat() {
            builder = builder.values(&format!("u32:{value} u32:0 u32:0 u32:0"));
        }
        let input = RealFile::Aiter.path().join(target).join("bf16gemm/bf16gemm_outf32_tn_32x64_pf3.co");
        builder.launch("handwritten", input, target, "bf16gemm", ["2,3", "256"])
    }

    /// Small launches of the three kernels in `bench/kernels.c`.
    pub fn benchmarks(target: &str) -> Vec<Self> {
        let input = Compile::file(workspace_root().join("bench/kernels.c")).gpu(target).flags(["-O3"]).path();
        let mut rng = Rng::with_seed(1);
        let [x, y]: [Vec<f32>; 2] = [16 << 10, 1 << 20].map(|count| (0..count).map(|_| rng.f32() - 0.5).collect());
        let alu = |item: u32| {
            let (mut x, mut f) = (item + 1, 1f32);
            for round in 0..100 {
                x ^= x << 13;
                x ^= x >> 17;
                x ^= x << 5;
                x = x.wrapping_mul(1_664_525).wrapping_add(round);
                f = f.mul_add(0.5, (x >> 8) as f32);
            }
            x ^ f.to_bits()
        };
        let alu: Vec<_> = (0..512).map(alu).collect();
        let stream: Vec<_> = (0..2048).map(|item| 2.5f32.mul_add(x[item], y[item])).collect();
        let cell = |row: usize, column: usize| {
            (0..1024).fold(0.0, |sum, k| x[row * 1024 + k].mul_add(y[k * 1024 + column], sum))
        };
        let matmul: Vec<_> =
            (0..16 << 10).map(|at| if at % 1024 < 32 { cell(at / 1024, at % 1024) } else { 0.0 }).collect();
        [
            ("alu", ["2", "256"], Builder::new().result(None, &alu).values("u32:100")),
            ("stream", ["8", "256"], Builder::new().input(&x[..2048]).input(&y[..2048]).result(None, &stream)),
            ("matmul", ["2,1", "16,16"], Builder::new().input(&x).input(&y).result(None, &matmul)),
        ]
        .map(|(name, grid_and_block, builder)| builder.launch(name, input.clone(), target, name, grid_and_block))
        .into()
    }

    /// What follows `wavetap launch` and the input file.
    pub fn arguments(&self) -> Vec<OsString> {
        let [grid, block] = self.grid_and_block;
        let options = ["--target", &self.target, "--kernel", self.kernel, "--grid", grid, "--block", block];
        options.into_iter().chain(self.arguments.iter().map(String::as_str)).map(OsString::from).collect()
    }

    /// Panics unless a launch has left the right result, which is then removed.
    #[track_caller]
    pub fn assert_result(&self) {
        let (path, what) = (self.files.path().join("result"), format!("{} on {}", self.name, self.target));
        let found = fs::read(&path).unwrap_or_else(|error| panic!("{what} left no result: {error}"));
        assert_eq!(found.len(), self.expected.len(), "{what}");
        let wrong =
            found.chunks(4).zip(self.expected.chunks(4)).enumerate().find(|(_, (found, expected))| found != expected);
        assert!(wrong.is_none(), "{what}: the first wrong dword, what it is and what it should be: {wrong:?}");
        fs::remove_file(path).expect("the result is removable");
    }
}

/// Small whole numbers, whose sums are exact in any order.
fn small_integers(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| f32::from(rng.i8(-9..=9))).collect()
}

/// A random sparse matrix of 300 by 300 in CSR format, and a vector.
struct Sparse {
    offsets: Vec<i32>,
    columns: Vec<i32>,
    values: Vec<f32>,
    x: Vec<f32>,
}

impl Sparse {
    fn new() -> Self {
        let (mut rng, mut offsets, mut columns) = (Rng::with_seed(2), vec![0], Vec::new());
        for _ in 0..300 {
            let density = rng.u8(..40);
            columns.extend((0..300).filter(|_| rng.u8(..) < density));
            offsets.push(columns.len() as i32);
        }
        Self { values: small_integers(&mut rng, columns.len()), x: small_integers(&mut rng, 300), offsets, columns }
    }

    /// Twice the product of the matrix, or of its transpose, and the vector.
    fn doubled_product(&self, transposed: bool) -> Vec<f32> {
        let mut y = vec![0.0; 300];
        for (row, bounds) in self.offsets.windows(2).enumerate() {
            for at in bounds[0] as usize..bounds[1] as usize {
                let column = self.columns[at] as usize;
                let (to, from) = if transposed { (column, row) } else { (row, column) };
                y[to] += 2.0 * self.values[at] * self.x[from];
            }
        }
        y
    }

    fn arguments(&self) -> Builder {
        let builder = Builder::new().values("u8:0 i32:300 f32:2").input(&self.offsets).input(&self.columns);
        builder.input(&self.values).input(&self.x)
    }
}

fn product(target: &str) -> KnownLaunch {
    let matrix = Sparse::new();
    let builder = matrix.arguments().values("f32:0").result(None, &matrix.doubled_product(false)).values("i32:0");
    let kernel = "csrmvn_general_kernel<512u, 8u, int, int, float, float>";
    builder.launch("product", RealFile::Rocsparse.path(), target, kernel, ["5", "512"])
}

fn atomics(target: &str) -> KnownLaunch {
    let matrix = Sparse::new();
    let builder = matrix.arguments().result(None, &matrix.doubled_product(true)).values("i32:0");
    let kernel = "csrmvt_general_kernel<256u, 8u, int, int, float, float>";
    builder.launch("atomics", RealFile::Rocsparse.path(), target, kernel, ["10", "256"])
}

/// Each of four workgroups sums its share of a sparse dot product.
fn reduction(target: &str) -> KnownLaunch {
    let mut rng = Rng::with_seed(3);
    let (values, y) = (small_integers(&mut rng, 3000), small_integers(&mut rng, 500));
    let indices: Vec<i32> = (0..3000).map(|_| rng.i32(0..500)).collect();
    let mut sums = [0.0; 4];
    (0..3000).for_each(|at| sums[at / 256 % 4] += values[at] * y[indices[at] as usize]);
    let builder = Builder::new().values("i32:3000").input(&values).input(&indices).input(&y).result(None, &sums);
    let kernel = "doti_kernel_part1<256u, int, float>";
    builder.values("i32:0").launch("reduction", RealFile::Rocsparse.path(), target, kernel, ["4", "256"])
}

fn scan(target: &str) -> KnownLaunch {
    let mut rng = Rng::with_seed(4);
    let values: Vec<i32> = (0..1500).map(|_| rng.i32(-1000..1000)).collect();
    let sums: Vec<i32> = values.iter().scan(7, |sum, value| Some(std::mem::replace(sum, *sum + value))).collect();
    let builder = Builder::new().input(&values).values("u64:1500 i32:7").result(None, &sums).values("struct:");
    let kernel =
        "single_scan_kernel<true, rocprim::detail::default_scan_config<0u, int>, int*, int*, rocprim::plus<int>, int>";
    builder.launch("scan", RealFile::Rocsparse.path(), target, kernel, ["1", "256"])
}

/// A stable radix sort. Each key carries its index as its value, and the order of those values is checked.
fn sort(target: &str) -> KnownLaunch {
    let mut rng = Rng::with_seed(5);
    let keys: Vec<i32> = (0..700).map(|_| rng.i32(-200..200) * 1_000_003).collect();
    let indices: Vec<i32> = (0..700).collect();
    let mut sorted = indices.clone();
    sorted.sort_by_key(|&index| keys[index as usize]);
    let builder = Builder::new().input(&keys).input(&keys).input(&indices).result(None, &sorted);
    let kernel = "sort_single_kernel<256u, 3u, false, int*, int*, int*, int*>";
    builder.values("u32:700 u32:0 u32:32").launch("sort", RealFile::Rocsparse.path(), target, kernel, ["1", "256"])
}

fn double(target: &str) -> KnownLaunch {
    let mut rng = Rng::with_seed(6);
    let [values, y]: [Vec<f64>; 2] = [600, 1000].map(|count| (0..count).map(|_| rng.f64() - 0.5).collect());
    let mut indices: Vec<i32> = (0..1000).collect();
    rng.shuffle(&mut indices);
    let mut expected = y.clone();
    for (value, &index) in values.iter().zip(&indices) {
        expected[index as usize] = 0.3f64.mul_add(*value, y[index as usize]);
    }
    let builder = Builder::new().values("i32:600 f64:0.3").input(&values).input(&indices[..600]);
    let kernel = "axpyi_kernel<256u, int, double, double>";
    builder.result(Some(&y), &expected).values("i32:0").launch(
        "double",
        RealFile::Rocsparse.path(),
        target,
        kernel,
        ["3", "256"],
    )
}

/// Philox 4x32 with ten rounds, as Salmon, Moraes, Dror and Shaw define it.
fn philox_block(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [a, b] = [0xd251_1f53 * u64::from(counter[0]), 0xcd9e_8d57 * u64::from(counter[2])];
        counter = [(b >> 32) as u32 ^ counter[1] ^ key[0], b as u32, (a >> 32) as u32 ^ counter[3] ^ key[1], a as u32];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

fn philox(target: &str) -> KnownLaunch {
    let key = [0xdead_beef, 42];
    let expected: Vec<u32> = (0..1000).flat_map(|block| philox_block([block, 0, 0, 0], key)).collect();
    // The generator's state: its counter, its last block, its key, and how much of the block it has used.
    let state = [[0; 4], philox_block([0; 4], key), [key[0], key[1], 0, 0]];
    let members: Vec<_> = state.as_flattened().iter().map(|dword| format!("u32:{dword}")).collect();
    let builder = Builder::new().values(&format!("struct:{}", members.join(","))).result(None, &expected);
    let kernel =
        "generate_kernel<unsigned int, uniform_distribution<unsigned int>>(rocrand_host::detail::philox4x32_10";
    builder.values("u64:4000 struct:").launch("philox", RealFile::Rocrand.path(), target, kernel, ["2", "256"])
}
