//! The ways in which people write a target, beyond its exact ID.

use super::{Chip, Target, TargetError};

/// The products of each chip, in lower case and without [`BRAND_WORDS`] or spaces.
const PRODUCTS: &[(&str, &str)] = &[
    ("gfx803", "mi6 mi8 470 480 570 580 590"),
    ("gfx900", "mi25 vega56 vega64"),
    ("gfx906", "mi50 mi60 vii"),
    ("gfx908", "mi100"),
    ("gfx90a", "mi200 mi210 mi250 mi250x mi250x/mi250"),
    ("gfx942", "mi300 mi300a mi300x mi308x mi325 mi325x"),
    ("gfx950", "mi350 mi350x mi355 mi355x"),
    ("gfx1010", "5600 5600xt 5700 5700xt w5700"),
    ("gfx1011", "v520"),
    ("gfx1012", "5500 5500xt w5500"),
    ("gfx1030", "6800 6800xt 6900xt 6950xt w6800 v620"),
    ("gfx1031", "6700 6700xt 6750xt"),
    ("gfx1032", "6600 6600xt 6650xt w6600"),
    ("gfx1034", "6400 6500xt"),
    ("gfx1035", "660m 680m"),
    ("gfx1100", "7900 7900gre 7900m 7900xt 7900xtx w7800 w7900"),
    ("gfx1101", "7700 7700xt 7800xt w7700 v710"),
    ("gfx1102", "7600 7600m 7600mxt 7600s 7600xt 7700s w7500 w7600"),
    ("gfx1103", "740m 760m 780m"),
    ("gfx1150", "880m 890m strixpoint"),
    ("gfx1151", "8040s 8050s 8060s strixhalo"),
    ("gfx1152", "840m 860m"),
    ("gfx1200", "9060 9060xt"),
    ("gfx1201", "9070 9070gre 9070xt r9700"),
];

/// What stands around the model in a product's full name.
const BRAND_WORDS: [&str; 10] = ["amd", "instinct", "radeon", "(tm)", "rx", "ai", "pro", "graphics", "oam", "vf"];

/// Reads a target in any of the spellings that [`Target`]'s `FromStr` lists.
pub(super) fn parse(text: &str) -> Result<Target, TargetError> {
    let lower = text.trim().to_ascii_lowercase();
    let id = Target::without_triple(&lower);
    // File names cannot hold a colon everywhere, so libraries write `gfx90a-xnack-`.
    let id = ["-xnack", "_xnack", "-sramecc", "_sramecc"]
        .into_iter()
        .fold(id.into_owned(), |id, feature| id.replace(feature, &format!(":{}", &feature[1..])));
    let mut parts = id.split(':');
    let chip = parts.next().and_then(chip).ok_or_else(|| TargetError::UnknownChip(text.to_owned()))?;
    Target::with_features(chip, parts)
}

fn chip(name: &str) -> Option<Chip> {
    let name = name.replace('_', "-");
    Chip::from_name(&name)
        .or_else(|| Chip::from_name(&format!("gfx{name}")))
        .or_else(|| Chip::from_architecture(&name))
        .or_else(|| version(&name))
        .or_else(|| product(&name))
}

/// `11.0.0`, as in `HSA_OVERRIDE_GFX_VERSION`.
fn version(text: &str) -> Option<Chip> {
    let numbers: Vec<u8> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    Chip::from_version(<[u8; 3]>::try_from(numbers).ok()?.into())
}

fn product(name: &str) -> Option<Chip> {
    let model = BRAND_WORDS.into_iter().fold(name.replace([' ', '-'], ""), |name, word| name.replace(word, ""));
    let (chip, _) = PRODUCTS.iter().find(|(_, models)| models.split(' ').any(|known| known == model))?;
    Chip::from_name(chip)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The chips of the products are those in the hardware tables of ROCm's documentation.
    #[test]
    fn each_usual_spelling_names_its_target() {
        for (text, id) in [
            ("GFX90A", "gfx90a"),
            (" gfx942\n", "gfx942"),
            ("1100", "gfx1100"),
            ("10.3.0", "gfx1030"),
            ("gfx90a-xnack-", "gfx90a:xnack-"),
            ("gfx90a-sramecc+-xnack-", "gfx90a:sramecc+:xnack-"),
            ("gfx90a-sramecc--xnack+", "gfx90a:sramecc-:xnack+"),
            ("GFX11_GENERIC", "gfx11-generic"),
            ("gfx9-4-generic-xnack+", "gfx9-4-generic:xnack+"),
            ("hipv4-amdgcn-amd-amdhsa--gfx908:xnack-", "gfx908:xnack-"),
            ("MI300X", "gfx942"),
            ("AMD Instinct MI250X:xnack+", "gfx90a:xnack+"),
            ("AMD Instinct MI300X VF", "gfx942"),
            ("mi-100", "gfx908"),
            ("7900XTX", "gfx1100"),
            ("RX7800XT", "gfx1101"),
            ("Radeon RX 6700 XT", "gfx1031"),
            ("Radeon PRO W7800", "gfx1100"),
            ("Radeon VII", "gfx906"),
            ("Strix Halo", "gfx1151"),
        ] {
            assert_eq!(parse(text).map(|target| target.to_string()).as_deref(), Ok(id), "{text}");
        }
    }

    #[test]
    fn a_product_names_one_known_chip() {
        for (name, models) in PRODUCTS {
            models.split(' ').for_each(|model| assert_eq!(chip(model).map(Chip::name), Some(*name), "{model}"));
        }
    }

    #[test]
    fn what_only_resembles_a_target_is_refused() {
        for text in ["MI3000", "Radeon", "RTX 4090", "gfx90a-xnack", "7900XTX-xnack+", "11.0", "9.9.9"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
