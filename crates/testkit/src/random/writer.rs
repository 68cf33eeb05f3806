//! Writes one kernel by filling the holes of patterns.

use fastrand::Rng;

use super::patterns;
use super::types::Type::{self, Float, Signed, Unsigned};

const EXPRESSION_DEPTH: u32 = 2;
const BLOCK_DEPTH: u32 = 2;

/// The C text of the kernel `name` and of the functions that it calls.
pub(super) fn kernel(name: &str, seed: u64) -> String {
    let mut writer =
        Writer { rng: Rng::with_seed(seed), variables: Vec::new(), functions: Vec::new(), phase: None, uniform: false };
    let functions: String =
        (0..writer.rng.usize(..3)).map(|index| writer.function(&format!("{name}_{index}"))).collect();
    functions + &writer.kernel(name)
}

struct Writer {
    rng: Rng,
    variables: Vec<(String, Type)>,
    /// The functions written so far. All have one signature, so that a pointer can choose among them.
    functions: Vec<String>,
    /// The number of barriers before this point, or `None` outside the kernel.
    phase: Option<usize>,
    /// Whether to use only values that a whole wave shares, which leads to scalar instructions.
    uniform: bool,
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn variable(&mut self) -> (String, Type) {
        self.variables[self.rng.usize(..self.variables.len())].clone()
    }

    fn any_type(&mut self) -> Type {
        self.pick(&Type::WEIGHTED)
    }

    fn function(&mut self, name: &str) -> String {
        self.variables = [("a", Unsigned(32)), ("b", Signed(64)), ("c", Float(32)), ("d", Float(64))]
            .map(|(name, ty)| (name.to_owned(), ty))
            .into();
        let body = self.body(2);
        self.functions.push(name.to_owned());
        format!(
            "FUNCTION u64 {name}(const struct In *in, u32 item, u32 a, i64 b, f32 c, f64 d) {{\nu64 sum = 0;\n{body}return sum;\n}}\n"
        )
    }

    fn kernel(&mut self, name: &str) -> String {
        let mut fields = "u64 sum;".to_owned();
        let mut text = "PHASE { BEGIN s.sum = 0;\n".to_owned();
        self.variables.clear();
        for index in 0..self.rng.usize(4..8) {
            let ty = self.any_type();
            fields += &format!(" {ty} v{index};");
            text += &format!("s.v{index} = {};\n", load(ty, &format!("item * {} + group", 2 * index + 1)));
            self.variables.push((format!("s.v{index}"), ty));
        }
        text += "} BARRIER\n";
        for phase in 0..self.rng.usize(1..4) {
            self.phase = Some(phase);
            text += &format!("PHASE {{ u64 sum = s.sum;\n{}s.sum = sum; }} BARRIER\n", self.body(3));
        }
        text += "PHASE { MINE.sum = s.sum; u64 sum = shared->slots[0][item].u64 - shared->slots[1][item].u32;\n";
        for (variable, ty) in &self.variables {
            text += &format!("FOLD(sum, {});\n", ty.bits_of(variable));
        }
        format!("KERNEL({name}, {fields})\n{text}MINE.variables = sum; }}\nEND\n")
    }

    /// Statements, with the private arrays that they may use.
    fn body(&mut self, statements: usize) -> String {
        let statements: String = (0..statements).map(|_| self.statement(BLOCK_DEPTH) + "\n").collect();
        format!("u32 words[6] = {{item, 1, 2, sum}}; u8 bytes[40] = {{3, item}};\n{statements}")
    }

    fn statement(&mut self, depth: u32) -> String {
        let in_kernel = self.phase.is_some();
        let (patterns, ty) = match self.rng.u32(..16) {
            0..4 if depth > 0 => (patterns::CONTROL, Unsigned(32)),
            4 => (patterns::PRIVATE, Unsigned(32)),
            5 | 6 if in_kernel => (patterns::SHARED, self.any_type().unsigned()),
            7 if in_kernel => (patterns::ATOMIC, Unsigned(self.pick(&[32, 64]))),
            8 if !self.functions.is_empty() => return self.call(),
            9 if !in_kernel => (&["if ($if) return sum + $x;"][..], Unsigned(64)),
            _ => return self.assignment(),
        };
        let pattern = self.pick(patterns);
        // Both holes of one atomic statement must name the same memory.
        let [cells, own] =
            self.pick(&[["shared->cells", "shared->slots[$write][item].$T"], ["result->global", "MINE.own.$T"]]);
        self.fill(&pattern.replace("$cells", cells).replace("$own", own), ty, 1, depth)
    }

    /// Every value goes into the sum, so that a later assignment cannot hide a wrong one.
    fn assignment(&mut self) -> String {
        let ty = self.any_type();
        let value = self.operand(ty, EXPRESSION_DEPTH);
        let (variable, variable_type) = self.variable();
        format!(
            "{{ {ty} t = {value}; FOLD(sum, {}); {variable} = {}; }}",
            ty.bits_of("t"),
            ty.convert("t", variable_type)
        )
    }

    fn call(&mut self) -> String {
        let [first, second] = [(); 2].map(|()| self.functions[self.rng.usize(..self.functions.len())].clone());
        self.fill(
            &format!("FOLD(sum, ($if ? {first} : {second})(in, item, $u32, $i64, $f32, $f64));"),
            Unsigned(32),
            0,
            0,
        )
    }

    /// Runs `write`, now and then with only uniform values.
    fn maybe_uniform(&mut self, write: impl FnOnce(&mut Self) -> String) -> String {
        let outer = self.uniform;
        self.uniform |= self.phase.is_some() && self.rng.u32(..6) == 0;
        let text = write(self);
        self.uniform = outer;
        text
    }

    fn operand(&mut self, ty: Type, depth: u32) -> String {
        let text = self.maybe_uniform(|this| if depth == 0 { this.leaf(ty) } else { this.operation(ty, depth - 1) });
        format!("(({ty})({text}))")
    }

    fn operation(&mut self, ty: Type, depth: u32) -> String {
        let patterns = match (ty, self.rng.u32(..8)) {
            (_, 0) => {
                let from = self.any_type();
                return from.convert(&self.operand(from, depth), ty);
            }
            (Float(32 | 64), 1..4) => patterns::FLOAT_WIDE,
            (Float(_), _) => patterns::FLOAT,
            (_, 1..4) if ty.bits() == 32 => patterns::INTEGER_32,
            (_, 1) if ty.bits() == 64 => patterns::INTEGER_64,
            _ => patterns::INTEGER,
        };
        let pattern = self.pick(patterns);
        self.fill(pattern, ty, depth, 0)
    }

    fn leaf(&mut self, ty: Type) -> String {
        match self.rng.u32(..8) {
            0 => self.constant(ty),
            _ if self.uniform => load(ty, &format!("{} + {}", self.pick(&["group", "argument"]), self.rng.u8(..))),
            1 => load(ty, &format!("item * {} + {}", self.rng.u8(1..9), self.rng.u8(..))),
            _ => {
                // The best of three draws, so that most operands need no conversion.
                let draws = [(); 3].map(|()| self.variable());
                let distance = |from: Type| (from != ty, matches!(from, Float(_)) != matches!(ty, Float(_)));
                let (variable, from) = draws.into_iter().min_by_key(|&(_, from)| distance(from)).expect("three draws");
                match (from, ty) {
                    (Float(_), Unsigned(_)) => from.bits_of(&variable),
                    _ => from.convert(&variable, ty),
                }
            }
        }
    }

    /// Inline constants and literals, which are encoded differently.
    fn constant(&mut self, ty: Type) -> String {
        match (ty, self.rng.bool()) {
            (Float(_), true) => self.pick(&["0.5", "1.0", "-1.0", "2.0", "-4.0", "0.15915494309189532"]).to_owned(),
            (Float(_), false) => format!("{:?}", (self.rng.f64() - 0.5) * 100.0),
            (_, true) => self.rng.i32(-17..66).to_string(),
            (_, false) => format!("{:#x}ul", self.rng.u64(..) >> self.rng.u32(..48)),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let ty = self.any_type();
        let patterns = match (ty, self.rng.u32(..8)) {
            (_, 0) if depth > 0 => patterns::LOGIC,
            (Float(_), 1..3) => patterns::FLOAT_CONDITION,
            (_, 1..4) if !matches!(ty, Float(_)) => patterns::INTEGER_CONDITION,
            _ => patterns::COMPARISON,
        };
        let pattern = self.pick(patterns);
        format!("(!!({}))", self.maybe_uniform(|this| this.fill(pattern, ty, 0, 0)))
    }

    /// `depth` limits the expressions in the holes, and `block_depth` the statements.
    fn fill(&mut self, pattern: &str, ty: Type, depth: u32, block_depth: u32) -> String {
        let mut pieces = pattern.split('$');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (hole, rest) = piece.split_at(piece.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(piece.len()));
            let half = self.phase.unwrap_or(0) % 2;
            let depth = self.rng.u32(..=depth);
            text += &match hole {
                "x" => self.operand(ty, depth),
                "if" => self.condition(depth),
                "T" => ty.to_string(),
                "U" => ty.unsigned().to_string(),
                "BITS" => ty.bits().to_string(),
                "f" => ["f16", "f", ""][ty.bits() as usize / 32].to_owned(),
                "n" => self.rng.u32(..ty.bits()).to_string(),
                "write" => half.to_string(),
                "read" => (1 - half).to_string(),
                "block" => {
                    let statements: Vec<_> =
                        (0..self.rng.usize(1..3)).map(|_| self.statement(block_depth - 1)).collect();
                    format!("{{\n{}\n}}", statements.join("\n"))
                }
                _ => self.operand(Type::named(hole).expect("a hole that the patterns' table lists"), depth),
            };
            text += rest;
        }
        text
    }
}

/// A value of the input.
fn load(ty: Type, index: &str) -> String {
    match ty {
        Float(bits) => format!("in->f{}[({index}) % TABLE]", bits.max(32)),
        _ => format!("((const {ty} *)in->u64)[({index}) % TABLE]"),
    }
}
