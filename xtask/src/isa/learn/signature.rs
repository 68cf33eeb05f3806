//! Infers a signature from the observed forms of an operation: its operands, and whatever departs from the default
//! rules of `encodings.txt`.

use wavetap_isa_spec::{Classes, Item, Layout, Operand, Signature, Use};

use super::observe::{ObservedForm, ObservedOperand};
use super::text::named_types;

pub fn infer(forms: &[&Layout], observed: &[Option<ObservedForm>]) -> Signature {
    let present: Vec<(&Layout, &ObservedForm)> =
        forms.iter().zip(observed).filter_map(|(&layout, seen)| Some((layout, seen.as_ref()?))).collect();
    let mut signature = Signature::default();
    let (layout, first) = present[0];
    for seen in &first.operands {
        // Only some forms take the literal that tells the types apart.
        let same = present.iter().filter_map(|(_, form)| form.operands.iter().find(|other| other.field == seen.field));
        let ty = same.filter(|other| other.classes.has('k')).chain([seen]).find_map(|other| other.ty);
        signature.0.push((Vec::new(), Item::Operand(operand(layout, first, seen, ty))));
    }

    // The first form's items apply to all forms, and the others then get their own corrections. Only a suffix is
    // always limited to its form.
    for item in corrections(&signature, layout, first) {
        let forms =
            if matches!(item, Item::Suffix(_)) && forms.len() > 1 { vec![layout.form.clone()] } else { Vec::new() };
        signature.0.push((forms, item));
    }
    let general = signature.clone();
    for (&layout, seen) in forms.iter().zip(observed) {
        let mut items =
            Vec::from_iter((general.exists(layout) != seen.is_some()).then_some(Item::Exists(seen.is_some())));
        if let Some(seen) = seen {
            let mut own = general.clone();
            items.extend(operand_corrections(&general, layout, seen));
            own.0.extend(items.iter().map(|item| (Vec::new(), item.clone())));
            items.extend(corrections(&own, layout, seen));
        }
        for item in items {
            match signature.0.iter_mut().find(|(forms, old)| !forms.is_empty() && *old == item) {
                Some((forms, _)) if forms.contains(&layout.form) => {}
                Some((forms, _)) => forms.push(layout.form.clone()),
                None => signature.0.push((vec![layout.form.clone()], item)),
            }
        }
    }
    signature
}

fn operand(layout: &Layout, form: &ObservedForm, seen: &ObservedOperand, ty: Option<&str>) -> Operand {
    let (result, sources) = named_types(&form.spelling);
    let named = if seen.field == "dst" { result } else { sources };
    let vector_alu = layout.encoding.starts_with("Vop") || layout.encoding == "Interp";
    let selects = ["cndmask", "addc", "subb", "_ci_"].iter().any(|word| form.spelling.contains(word));
    let is_mask =
        seen.field == "carry" || seen.field == "dst" && layout.family == "vopc" || seen.field == "src2" && selects;
    let neg = seen.field.replace("src", "neg");
    let negates = layout.fields.iter().zip(&form.uses).any(|(field, used)| field.name == neg && *used == Some(Use::On));
    let ty = match ty {
        _ if is_mask && vector_alu => "mask",
        // The indices of a sparse matrix.
        _ if seen.field == "src2" && form.spelling.contains("_swmmac_") => "b32",
        Some("f32") if vector_alu && layout.field("neg0").is_some() && !negates => "b32",
        Some(ty) => ty,
        None if named == "f16" && form.spelling.contains("_pk") && seen.registers == 1 => "pkf16",
        None if seen.classes.has('h') && !named.contains('f') => "b16",
        None => {
            let float = ["f16", "bf16", "f32", "f64"].into_iter().find(|&ty| vector_alu && ty == named);
            float.filter(|ty| seen.registers == if *ty == "f64" { 2 } else { 1 }).unwrap_or("b32")
        }
    };
    let usual = layout.field(&seen.field).and_then(|field| field.classes).unwrap_or_default().0;
    let mut operand = Operand {
        field: seen.field.clone(),
        ty: ty.into(),
        count: 1,
        added: Classes(seen.classes.0 & !usual),
        removed: Classes(usual & seen.tried.0 & !seen.classes.0),
    };
    if ty != "mask" {
        operand.count = (seen.registers / operand.registers()).max(1);
    }
    operand
}

fn operand_corrections(signature: &Signature, layout: &Layout, form: &ObservedForm) -> Vec<Item> {
    let shape = signature.shape(layout);
    let mut items = Vec::new();
    for seen in &form.operands {
        let stated = shape.operands.iter().find(|operand| operand.field == seen.field);
        // Without a literal, only the printed form of 1.0 differs.
        let prints_alike =
            |stated: &&Operand| seen.ty.is_none_or(|ty| stated.ty == "mask" || (ty == "b16") == (stated.ty == "b16"));
        let ty = stated.filter(prints_alike).map(|stated| stated.ty.as_str()).or(seen.ty);
        let wanted = operand(layout, form, seen, ty);
        let fits = |stated: &Operand| {
            (&stated.ty, stated.count) == (&wanted.ty, wanted.count)
                && stated.classes(layout).0 & seen.tried.0 == seen.classes.0
        };
        if !stated.is_some_and(fits) {
            items.push(Item::Operand(wanted));
        }
    }
    items
}

fn corrections(signature: &Signature, layout: &Layout, form: &ObservedForm) -> Vec<Item> {
    let shape = signature.shape(layout);
    let in_use = |used: &Option<Use>| matches!(used, Some(Use::On | Use::Operand | Use::Required(_)));
    let fields = || layout.fields.iter().zip(&form.uses);
    let claimed = fields().filter(|(_, used)| in_use(used)).fold(0, |bits, (field, _)| bits | field.bits.mask());
    let mut items = Vec::new();
    for ((field, seen), stated) in fields().zip(&shape.uses) {
        let harmless = !in_use(seen) && !in_use(&Some(*stated)) && field.bits.mask() & !claimed == 0;
        match *seen {
            Some(Use::Absent) if !in_use(&Some(*stated)) => {}
            Some(seen) if seen != *stated && seen != Use::Operand && !harmless => {
                items.push(Item::Field(field.name.clone(), if seen == Use::Absent { Use::Fixed(0) } else { seen }));
            }
            _ => {}
        }
    }
    items.extend((form.suffix != shape.suffix).then(|| Item::Suffix(form.suffix.clone())));
    items.extend(form.list.filter(|&length| length != shape.list).map(Item::List));
    items
}
