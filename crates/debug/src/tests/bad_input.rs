//! Damaged debug information and random expressions must give a value or an error, never a panic or a hang.

use wavetap_object::CodeObject;

use super::{Fixture, GPUS, build};
use crate::source::{Linespec, Program};
use crate::stack::backtrace;
use crate::value::Format;

fn stopped(name: &str, source: &str, level: &str, function: &str, arguments: &[&str]) -> (Fixture, Vec<u8>) {
    let code = build(name, source, GPUS[0], level).bytes();
    let mut fixture = Fixture::start(&code, "kernel", 8, arguments);
    fixture.run_to(function);
    (fixture, code)
}

fn values() -> (Fixture, Vec<u8>) {
    stopped("values.hip", include_str!("programs/values.c"), "-O0", "stop", &["out:-:i32x8"])
}

#[test]
fn damaged_debug_information_causes_no_panic() {
    let optimised =
        stopped("optimised.c", include_str!("programs/optimised.c"), "-O2", "opaque", &["out:-:i32x64", "i32:5"]);
    for (mut fixture, code) in [values(), optimised] {
        let object = CodeObject::parse(&code).unwrap();
        let sections: Vec<_> = object.sections().iter().filter(|it| it.name.starts_with(".debug_")).collect();
        let (loaded, mut shown) = (fixture.target.objects().unwrap().remove(0), 0);
        for seed in 0..std::env::var("WAVETAP_DAMAGE_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap()) {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), code.clone());
            for _ in 0..rng.usize(1..12) {
                let section = sections[rng.usize(..sections.len())];
                bytes[(section.offset + rng.u64(..section.size)) as usize] =
                    [rng.u8(..), rng.u8(..16), 0xff][rng.usize(..3)];
            }
            fixture.program = Program::default();
            fixture.program.update(vec![crate::target::Object { bytes: Ok(bytes.into()), ..loaded.clone() }]);
            fixture.program.resolve(&Linespec::Function("stop".into()));
            fixture.program.resolve(&Linespec::Line { file: "values.hip".into(), line: 60 });
            for frame in
                backtrace(&fixture.program, &*fixture.target, &fixture.wave, fixture.wave.pc, usize::MAX).frames
            {
                let scope = fixture.scope(&frame, 3);
                let named = scope.names().into_iter().filter_map(|name| scope.evaluate(&name).ok());
                for value in named.chain(scope.return_value(&frame)) {
                    let texts = [scope.format(&value, Format::Natural), value.ty.definition()];
                    shown += texts.concat().len().min(1) + scope.children(&value).len().min(1);
                }
            }
        }
        assert!(shown > 1000, "most of each object is whole, yet only {shown} values were shown");
    }
}

#[test]
fn any_sequence_of_tokens_gives_a_value_or_an_error() {
    const TOKENS: &str = "item point grid pointer vector bits alias square text twice huge $ $v0 $x 0 1 -1 0.5 99999999999 \
        'a' \"é\" ( ) ( ) [ ] { } * & - ~ ! + / % << >> < == && ? : , . -> @ # :: = += ++ x low local entry sizeof int char \
        (int) (char*) (Point) (Square*) (int[99999999999]) (__int128) (void) const struct";
    let ((fixture, _), tokens) = (values(), TOKENS.split_whitespace().collect::<Vec<_>>());
    let (frames, mut rng, mut answered) = (fixture.frames(), fastrand::Rng::with_seed(0), 0);
    let scope = fixture.scope(&frames[1], 3);
    for _ in 0..100_000 {
        let text = (0..rng.usize(1..6)).map(|_| tokens[rng.usize(..tokens.len())]).collect::<Vec<_>>().join(" ");
        if let Ok(value) = scope.evaluate(&text) {
            assert!(
                crate::expression::check(&text).is_ok() && !scope.format(&value, Format::Natural).is_empty(),
                "{text}"
            );
            answered += 1;
        }
    }
    assert!(answered > 1000);
    let deep = |count| scope.evaluate(&format!("{}1{}", "(".repeat(count), ")".repeat(count))).map(drop);
    let chain = |link: &str, count| scope.evaluate(&(link.repeat(count) + "1")).map(drop);
    assert!(deep(60).is_ok() && chain("1+", 127).is_ok() && chain("item=", 60).is_ok());
    assert_eq!(chain("item=", 127).unwrap_err().to_string(), "The expression is nested too deeply.");
    assert_eq!(deep(100).unwrap_err().to_string(), "The expression is nested too deeply.");
    assert_eq!(deep(100_000).unwrap_err().to_string(), "The expression is too long.");
}

#[test]
fn debug_information_that_is_missing_or_unreadable_is_named_as_the_cause() {
    let ((mut fixture, mut code), unknown) = (values(), "No symbol \"item\" in current context.");
    let mut loaded = fixture.target.objects().unwrap().remove(0);
    // The unit's version follows its length.
    let version = CodeObject::parse(&code).unwrap().elf().section_by_name(".debug_info").unwrap().offset as usize + 4;
    code[version] = 99;
    (loaded.bytes, fixture.program) = (Ok(code.into()), Program::default());
    fixture.program.update(vec![loaded]);
    let answer = fixture.print(1, 0, "item");
    assert!(answer.starts_with(&format!("{unknown}  The debug information is damaged: ")), "{answer}");

    let plain = build("values.c", include_str!("programs/values.c"), GPUS[0], "-g0").bytes();
    let fixture = Fixture::start(&plain, "kernel", 1, &["out:-:i32x1"]);
    assert_eq!(fixture.print(0, 0, "item"), format!("{unknown}  Compile the GPU code with -g."));
}
