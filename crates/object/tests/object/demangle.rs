//! The corners of the mangling grammar. `cargo xtask conformance demangle` compares the names of real files.

use wavetap_object::demangle;
use wavetap_testkit::{Compile, Run, assert_same_lines, llvm};

const SOURCE: &str = r#"
template <class T, int N> struct Array { T items[N]; template <class U> operator U() const { return U(); } };
template <bool B, class T = void> struct When {};
template <class T> struct When<true, T> { using type = T; };
enum class Mode : unsigned char { fast, slow };
struct Shape { virtual ~Shape() {} int area(int) const & { return 0; } bool operator<(Shape &&) volatile { return 1; } };
typedef float Quad __attribute__((ext_vector_type(4)));
namespace { template <class... T> void hidden(T &&...) {} }
inline namespace v1 { struct [[gnu::abi_tag("new")]] Tagged {}; }
template <Mode M, bool B, long L, unsigned long U, char C, auto A> void values() {}
template <class T> typename When<(sizeof(T) > 2 && !__is_enum(T)), T>::type chosen(T t) { return t; }
template <class T> auto sum(T a, T *b) -> decltype(a + b[1] * -static_cast<long>(a), (void)0, a ? *b : T{}) { return a; }
template <template <class, int> class C, int N> void wraps(C<float, N + 1> &, int (&)[N][2]) {}
template <class F> void apply(F f) { f(1); }
template <class T> concept Small = sizeof(T) < 8;
template <Small T> void constrained(T) requires(sizeof(T) > 1) {}
template <class... T> auto folds(T... t) -> decltype((t + ... + sizeof...(T))) { return 0; }
template <void (*F)(), double D> void calls() {}
void types(_Float16, __bf16, unsigned __int128, Quad, char8_t, decltype(nullptr), _BitInt(7), Tagged, ...) {}
void pointers(int (Shape::*)(int) const &, int Shape::*, void (*(*)(int))(char) noexcept, const int *__restrict *) {}
void spaces(__attribute__((address_space(1))) float *, __attribute__((address_space(3))) const int *) {}
void use(Shape s, Array<float, 4> a, int (&grid)[3][2]) {
    static Shape once;
    s.area(Shape() < Shape()), hidden(1, a, "x"), hidden(), chosen(1), sum(1, *grid), wraps<Array, 3>(a, grid);
    values<Mode::slow, true, -1, 2, 'c', (short)3>(), values<Mode::fast, false, 0, 0, 0, nullptr>();
    apply([](int) {}), apply([](auto) {}), apply([&]<class T>(T) { (void)(T)a; });
    constrained(1), folds(1, 2u), calls<hidden<>, 1.5>();
}
"#;

pub fn mangled_names() -> Vec<String> {
    let object = Compile::named("source.cc", SOURCE).flags(["-c", "-w", "-std=c++20"]).path();
    let names = llvm("llvm-nm").arg("--just-symbol-name").arg(object).text();
    names.lines().filter(|name| name.starts_with("_Z")).map(str::to_owned).collect()
}

#[test]
fn names_are_spelled_as_llvm_spells_them() {
    let mut names = mangled_names();
    assert!(names.len() > 25);
    names.extend(["_Z1fIiEDTmlgtfp_Li1ELi2EET_", "_Z1fIiEv1AIXmlgtT_Li1ELi2EEE"].map(str::to_owned));
    names.extend(["_Z1fv.kd", "_ZL1fv.llvm.123", "_Z", "_Z3ab", "plain"].map(str::to_owned));
    let ours: String = names.iter().map(|name| format!("{}\n", demangle(name))).collect();
    assert_same_lines("the names", &llvm("llvm-cxxfilt").args(&names).text(), &ours);
}

#[test]
fn names_beyond_the_depth_or_length_limit_stay_mangled() {
    let deep = format!("_Z1f{}i", "P".repeat(100_000));
    // Each further parameter holds the one before it twice.
    let doubling = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|before| format!("S_IS{before}_S{before}_E"));
    let wide = format!("_Z1f1AIiE{}", doubling.collect::<String>());
    assert_eq!(demangle(&wide[..19]), "f(A<int>, A<A<int>, A<int>>)");
    assert!(demangle(&deep) == deep && demangle(&wide) == wide);
}
