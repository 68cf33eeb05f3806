//! The operators' codes.

use super::tree::Binding;

/// How an operator stands among its operands.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Prefix,
    /// `++` and `--`, on either side.
    Step,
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
    pub binding: Binding,
}

pub(super) fn find(code: &str) -> Option<Operator> {
    let (sign, form, binding) = match code {
        "aN" => ("&=", Form::Binary, Binding::Assignment),
        "aS" => ("=", Form::Binary, Binding::Assignment),
        "aa" => ("&&", Form::Binary, Binding::And),
        "ad" => ("&", Form::Prefix, Binding::Unary),
        "an" => ("&", Form::Binary, Binding::BitAnd),
        "aw" => ("co_await", Form::Prefix, Binding::Unary),
        "cl" => ("()", Form::Call, Binding::Postfix),
        "cm" => (",", Form::Binary, Binding::Comma),
        "co" => ("~", Form::Prefix, Binding::Unary),
        "dV" => ("/=", Form::Binary, Binding::Assignment),
        "da" => ("delete[]", Form::Delete, Binding::Unary),
        "de" => ("*", Form::Prefix, Binding::Unary),
        "dl" => ("delete", Form::Delete, Binding::Unary),
        "ds" => (".*", Form::Member, Binding::MemberPointer),
        "dt" => (".", Form::Member, Binding::Postfix),
        "dv" => ("/", Form::Binary, Binding::Product),
        "eO" => ("^=", Form::Binary, Binding::Assignment),
        "eo" => ("^", Form::Binary, Binding::BitXor),
        "eq" => ("==", Form::Binary, Binding::Equality),
        "ge" => (">=", Form::Binary, Binding::Relation),
        "gt" => (">", Form::Binary, Binding::Relation),
        "ix" => ("[]", Form::Subscript, Binding::Postfix),
        "lS" => ("<<=", Form::Binary, Binding::Assignment),
        "le" => ("<=", Form::Binary, Binding::Relation),
        "ls" => ("<<", Form::Binary, Binding::Shift),
        "lt" => ("<", Form::Binary, Binding::Relation),
        "mI" => ("-=", Form::Binary, Binding::Assignment),
        "mL" => ("*=", Form::Binary, Binding::Assignment),
        "mi" => ("-", Form::Binary, Binding::Sum),
        "ml" => ("*", Form::Binary, Binding::Product),
        "mm" => ("--", Form::Step, Binding::Postfix),
        "na" => ("new[]", Form::New, Binding::Unary),
        "ne" => ("!=", Form::Binary, Binding::Equality),
        "ng" => ("-", Form::Prefix, Binding::Unary),
        "nt" => ("!", Form::Prefix, Binding::Unary),
        "nw" => ("new", Form::New, Binding::Unary),
        "oR" => ("|=", Form::Binary, Binding::Assignment),
        "oo" => ("||", Form::Binary, Binding::Or),
        "or" => ("|", Form::Binary, Binding::BitOr),
        "pL" => ("+=", Form::Binary, Binding::Assignment),
        "pl" => ("+", Form::Binary, Binding::Sum),
        "pm" => ("->*", Form::Member, Binding::MemberPointer),
        "pp" => ("++", Form::Step, Binding::Postfix),
        "ps" => ("+", Form::Prefix, Binding::Unary),
        "pt" => ("->", Form::Member, Binding::Postfix),
        "qu" => ("?", Form::Conditional, Binding::Conditional),
        "rM" => ("%=", Form::Binary, Binding::Assignment),
        "rS" => (">>=", Form::Binary, Binding::Assignment),
        "rm" => ("%", Form::Binary, Binding::Product),
        "rs" => (">>", Form::Binary, Binding::Shift),
        "ss" => ("<=>", Form::Binary, Binding::Spaceship),
        _ => return None,
    };
    Some(Operator { sign, form, binding })
}
