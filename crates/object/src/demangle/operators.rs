//! The two-letter codes of operators, with their spelling and precedence.

use super::tree::Precedence;

/// The syntax of an operator: where it is written relative to its operands.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Prefix,
    /// `++` and `--`, on either side.
    Increment,
    Binary,
    Member,
    Subscript,
    Call,
    Conditional,
    New,
    Delete,
}

#[derive(Clone, Copy)]
pub(super) struct Operator {
    pub sign: &'static str,
    pub form: Form,
    pub precedence: Precedence,
}

pub(super) fn find(code: &str) -> Option<Operator> {
    let (sign, form, precedence) = match code {
        "aN" => ("&=", Form::Binary, Precedence::Assignment),
        "aS" => ("=", Form::Binary, Precedence::Assignment),
        "aa" => ("&&", Form::Binary, Precedence::And),
        "ad" => ("&", Form::Prefix, Precedence::Unary),
        "an" => ("&", Form::Binary, Precedence::BitAnd),
        "aw" => ("co_await", Form::Prefix, Precedence::Unary),
        "cl" => ("()", Form::Call, Precedence::Postfix),
        "cm" => (",", Form::Binary, Precedence::Comma),
        "co" => ("~", Form::Prefix, Precedence::Unary),
        "dV" => ("/=", Form::Binary, Precedence::Assignment),
        "da" => ("delete[]", Form::Delete, Precedence::Unary),
        "de" => ("*", Form::Prefix, Precedence::Unary),
        "dl" => ("delete", Form::Delete, Precedence::Unary),
        "ds" => (".*", Form::Member, Precedence::MemberPointer),
        "dt" => (".", Form::Member, Precedence::Postfix),
        "dv" => ("/", Form::Binary, Precedence::Product),
        "eO" => ("^=", Form::Binary, Precedence::Assignment),
        "eo" => ("^", Form::Binary, Precedence::BitXor),
        "eq" => ("==", Form::Binary, Precedence::Equality),
        "ge" => (">=", Form::Binary, Precedence::Relation),
        "gt" => (">", Form::Binary, Precedence::Relation),
        "ix" => ("[]", Form::Subscript, Precedence::Postfix),
        "lS" => ("<<=", Form::Binary, Precedence::Assignment),
        "le" => ("<=", Form::Binary, Precedence::Relation),
        "ls" => ("<<", Form::Binary, Precedence::Shift),
        "lt" => ("<", Form::Binary, Precedence::Relation),
        "mI" => ("-=", Form::Binary, Precedence::Assignment),
        "mL" => ("*=", Form::Binary, Precedence::Assignment),
        "mi" => ("-", Form::Binary, Precedence::Sum),
        "ml" => ("*", Form::Binary, Precedence::Product),
        "mm" => ("--", Form::Increment, Precedence::Postfix),
        "na" => ("new[]", Form::New, Precedence::Unary),
        "ne" => ("!=", Form::Binary, Precedence::Equality),
        "ng" => ("-", Form::Prefix, Precedence::Unary),
        "nt" => ("!", Form::Prefix, Precedence::Unary),
        "nw" => ("new", Form::New, Precedence::Unary),
        "oR" => ("|=", Form::Binary, Precedence::Assignment),
        "oo" => ("||", Form::Binary, Precedence::Or),
        "or" => ("|", Form::Binary, Precedence::BitOr),
        "pL" => ("+=", Form::Binary, Precedence::Assignment),
        "pl" => ("+", Form::Binary, Precedence::Sum),
        "pm" => ("->*", Form::Member, Precedence::MemberPointer),
        "pp" => ("++", Form::Increment, Precedence::Postfix),
        "ps" => ("+", Form::Prefix, Precedence::Unary),
        "pt" => ("->", Form::Member, Precedence::Postfix),
        "qu" => ("?", Form::Conditional, Precedence::Conditional),
        "rM" => ("%=", Form::Binary, Precedence::Assignment),
        "rS" => (">>=", Form::Binary, Precedence::Assignment),
        "rm" => ("%", Form::Binary, Precedence::Product),
        "rs" => (">>", Form::Binary, Precedence::Shift),
        "ss" => ("<=>", Form::Binary, Precedence::Spaceship),
        _ => return None,
    };
    Some(Operator { sign, form, precedence })
}
