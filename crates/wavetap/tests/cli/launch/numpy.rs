//! Files that NumPy itself writes and reads.

use std::process::Command;

use wavetap_testkit::{Compile, Run};

use super::Bench;

impl Bench {
    /// What a script prints. Debian's NumPy serves Debian's Python, which may not be the first on the path.
    #[track_caller]
    fn numpy(&self, script: &str) -> String {
        let script = format!("import numpy as np\nmatrix = np.float32([[1, 2, 3], [4, 5, 6]])\n{script}");
        Command::new("/usr/bin/python3").args(["-c", &script]).current_dir(self.directory.root()).text()
    }
}

const DOUBLED: &str = "2 4 6, 8 10 12";

#[test]
fn every_way_of_saving_one_array_gives_its_numbers() {
    let bench = Bench::new("gfx90a");
    bench.numpy(
        "np.savez('stored', matrix); np.savez_compressed('packed', weights=matrix)
np.save('big_endian', matrix.astype('>f4')); np.save('strided', np.repeat(matrix, 2, axis=1)[:, ::2])
np.savez(open('unnamed', 'wb'), matrix)
for version in 2, 3: np.lib.format.write_array(open(f'version{version}.npy', 'wb'), matrix, (version, 0))",
    );
    for file in ["stored.npz", "packed.npz", "big_endian.npy", "strided.npy", "unnamed", "version2.npy", "version3.npy"]
    {
        assert_eq!(bench.prints(&format!("twice --block 6 io:{file}:-")), DOUBLED, "{file}");
    }
}

#[test]
fn one_array_of_an_archive_is_chosen_by_name_and_the_others_survive() {
    let bench = Bench::new("gfx90a");
    bench.numpy("np.savez_compressed('both', first=np.arange(4), second=matrix)");
    bench.fails("twice io:both.npz:-", 1, &["both.npz", "first, second", ".npz#first"]);
    bench.fails("twice io:both.npz#third:-", 1, &["no array named third", "first, second"]);
    bench.prints("twice --block 6 io:both.npz#second:both.npz");
    let printed = bench.numpy("print({name: array.tolist() for name, array in np.load('both.npz').items()})");
    assert_eq!(printed, "{'first': [0, 1, 2, 3], 'second': [[2.0, 4.0, 6.0], [8.0, 10.0, 12.0]]}\n");

    bench.prints("twice --block 6 io:both.npz#second:both.npz#second");
    assert_eq!(bench.numpy("print(np.load('both.npz')['second'][1, 2])"), "24.0\n");

    bench.prints("fill --block 3 out:new.npz:u32x3");
    assert_eq!(bench.numpy("print(repr(np.load('new.npz')['arr_0']))"), "array([0, 1, 2], dtype=uint32)\n");
}

#[test]
fn a_file_that_is_changed_in_place_keeps_its_format() {
    let bench = Bench::new("gfx90a");
    bench.numpy(
        "np.save(open('array', 'wb'), matrix); np.savez(open('archive', 'wb'), a=matrix); matrix.tofile('raw.npy')",
    );
    for file in ["array", "archive", "raw.npy"] {
        bench.prints(&format!("twice --block 6 io:{file}:{file}"));
    }
    let sums = "print(np.load('array').sum(), np.load('archive')['a'].sum(), np.fromfile('raw.npy', 'f4').sum())";
    assert_eq!(bench.numpy(sums), "42.0 42.0 42.0\n");
}

#[test]
fn a_damaged_archive_is_refused() {
    let bench = Bench::new("gfx90a");
    bench.numpy("np.savez('whole', matrix)");
    let whole = bench.read("whole.npz");
    bench.write("cut.npz", &whole[..whole.len() - 30]);
    bench.write("changed.npz", &crate::support::replaced(&whole, &6f32.to_le_bytes(), &7f32.to_le_bytes()));
    for file in ["cut.npz", "changed.npz"] {
        bench.fails(&format!("twice io:{file}:-"), 1, &[file, "damaged"]);
    }
}

#[test]
fn fortran_order_is_refused_until_the_user_chooses() {
    let bench = Bench::new("gfx90a");
    let cube = "cube = np.arange(24, dtype='f4').reshape(2, 3, 1, 4)";
    bench.numpy(&format!("{cube}; np.save('f', np.asfortranarray(cube)); np.save('c', cube); np.savez('t', matrix.T)"));
    for file in ["f.npy", "t.npz"] {
        bench.fails(&format!("twice io:{file}:-"), 1, &[file, "Fortran order", "#order=C", "#order=F"]);
    }
    for (file, order) in [("f", 'C'), ("f", 'F'), ("c", 'C'), ("c", 'F')] {
        bench.prints(&format!("twice --block 24 io:{file}.npy#order={order}:raw"));
        bench.prints(&format!("twice --block 24 io:{file}.npy#order={order}:result.npy"));
        let same = format!("np.fromfile('raw', 'f4') == 2 * cube.ravel('{order}'), np.load('result.npy') == 2 * cube");
        assert_eq!(bench.numpy(&format!("{cube}; print(*map(np.all, [{same}]))")), "True True\n", "{file} {order}");
    }
}

#[test]
fn raw_names_an_array_if_the_archive_has_one_called_so() {
    let bench = Bench::new("gfx90a");
    bench.numpy(
        "np.savez('with.npz', raw=matrix, other=matrix + 1); np.savez('without.npz', matrix); np.save('a', matrix)",
    );
    assert_eq!(bench.prints("twice io:with.npz#raw:-"), bench.prints("twice io:a.npy:-"));
    bench.prints("twice io:without.npz#raw:copy");
    assert_eq!(bench.read("copy")[4..], bench.read("without.npz")[4..]);
}

#[test]
fn other_formats_are_not_taken_for_raw_numbers() {
    let bench = Bench::new("gfx90a");
    bench.numpy(
        "np.savetxt('a.txt', matrix, header='x y z'); np.savetxt('a.csv', matrix, delimiter=','); matrix.dump('a.pkl')
np.save('dict', {'a': matrix}); np.savetxt('a.gz', matrix); matrix.dump('dumped.npy')",
    );
    bench.write("a.out", "\u{feff}\n\t1\t2\n".as_bytes());
    for (file, cause) in
        [("a.txt", "text"), ("a.out", "text"), ("a.csv", "text"), ("a.pkl", "pickle"), ("dict.npy", "Python objects")]
    {
        bench.fails(&format!("twice io:{file}:-"), 1, &[file, cause]);
    }
    bench.fails("twice io:a.gz:-", 1, &["compressed"]);
    bench.fails("twice io:dumped.npy:-", 1, &["pickle"]);
    bench.write("words.txt", b"\0\0\0\0any text");
    bench.write("zero.csv", b"\0\0\0\x001,2");
    for (argument, file) in [("words.txt", "words.txt"), ("zero.csv#raw", "zero.csv")] {
        bench.prints(&format!("twice io:{argument}:copy"));
        assert_eq!(bench.read("copy"), bench.read(file));
    }
}

#[test]
fn an_array_of_another_type_than_the_kernel_reads_is_refused() {
    let hip = "template <class A, class B> struct Pair { A a; B b; };
      __attribute__((global)) void k(Pair<int, int> pair, const float *x, int *y) { *y = *x + pair.a; }";
    let opencl = "kernel void k(long pair, const global float *x, global int *y) { *y = *x; }";
    for compile in [Compile::hip(hip), Compile::named("k.cl", opencl)] {
        let bench = Bench::of(compile.gpu("gfx90a").flags(["-O2"]));
        bench.numpy(
            "np.save('f8', [5.0]); np.save('i8', [5]); np.save('f4', np.float32([5])); np.save('i4', np.int32([0]))",
        );
        bench.fails("k u64:0 in:f8.npy io:i4.npy:-", 1, &["f8.npy", "float64", "argument 2", ".astype('float32')"]);
        bench.fails("k u64:0 in:f4.npy io:i8.npy:-", 1, &["i8.npy", "int64", "argument 3", ".astype('int32')"]);
        bench.fails("k u64:0 in:i4.npy io:i4.npy:-", 1, &["i4.npy", "int32", "argument 2"]);
        assert_eq!(bench.prints("k u64:0 in:f4.npy io:i4.npy:-"), "5");
    }
}
