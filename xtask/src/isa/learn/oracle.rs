//! Lets code ask llvm-mc one question at a time, and still runs it in large batches.

use std::collections::HashMap;
use std::rc::Rc;

use crate::isa::llvm_mc::{Answer, LlvmMc};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub words: Vec<u32>,
    pub wave64: bool,
    /// Whether to show the encoding and the operand values too.
    pub detailed: bool,
}

pub struct Oracle {
    chip: String,
    program: Option<String>,
    /// `None` while a question waits for the next batch.
    answers: HashMap<Question, Option<Rc<Answer>>>,
    pending: Vec<Question>,
    lacks_answer: bool,
}

impl Oracle {
    pub fn new(chip: &str, program: Option<&str>) -> Oracle {
        let program = program.map(String::from);
        Oracle { chip: chip.into(), program, answers: HashMap::new(), pending: Vec::new(), lacks_answer: false }
    }

    pub fn chip(&self) -> &str {
        &self.chip
    }

    /// Runs `task` on each item, again and again, until none of its questions is new.
    pub fn solve<I, T>(&mut self, items: &[I], task: impl Fn(&mut Oracle, &I) -> T) -> Vec<T> {
        let mut results: Vec<Option<T>> = items.iter().map(|_| None).collect();
        while results.iter().any(Option::is_none) {
            for (item, result) in items.iter().zip(&mut results).filter(|(_, result)| result.is_none()) {
                self.lacks_answer = false;
                *result = Some(task(self, item)).filter(|_| !self.lacks_answer);
            }
            self.flush();
        }
        self.answers.clear();
        results.into_iter().flatten().collect()
    }

    /// `None` if the answer is not known yet, which makes [`Oracle::solve`] discard this run of the task.
    pub fn ask(&mut self, question: Question) -> Option<Rc<Answer>> {
        let answer = self.answers.entry(question).or_insert_with_key(|question| {
            self.pending.push(question.clone());
            None
        });
        self.lacks_answer |= answer.is_none();
        answer.clone()
    }

    fn flush(&mut self) {
        for (wave64, detailed) in [(false, false), (false, true), (true, false), (true, true)] {
            let batch: Vec<Question> = self
                .pending
                .extract_if(.., |question| (question.wave64, question.detailed) == (wave64, detailed))
                .collect();
            let mut mc = LlvmMc::new(&self.chip, wave64).program(self.program.as_deref());
            if self.chip.starts_with("gfx12") {
                // By default LLVM hides which halves gfx12's 16-bit operations use.
                mc = mc.with("-mattr=+real-true16");
            }
            if detailed {
                mc = mc.with("--show-inst").with("--show-encoding");
            }
            let answers = mc.disassemble(&batch.iter().map(|question| &question.words).collect::<Vec<_>>());
            self.answers.extend(batch.into_iter().zip(answers.into_iter().map(|answer| Some(Rc::new(answer)))));
        }
    }
}
