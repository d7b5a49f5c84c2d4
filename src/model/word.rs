//! Enums whose variants are single words, spelt the same on the bus, on disk and on the command line.
//!
//! Such an enum derives strum's `Display`, `VariantArray` and `VariantNames`, and its `#[strum]` attributes give the
//! spellings. `impl_word!` passes those on to serde and clap, whose own derives would each need them again.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, VariantAccess, Visitor};
use strum::{VariantArray, VariantNames};

/// Gives an enum `as_str`, `Serialize`, `Deserialize` and `ValueEnum`. Its variants must not set their discriminants.
macro_rules! impl_word {
    ($name:ident) => {
        impl $name {
            pub const fn as_str(self) -> &'static str {
                <Self as strum::VariantNames>::VARIANTS[self as usize]
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.serialize_unit_variant(stringify!($name), *self as u32, self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                $crate::model::word::deserialize(stringify!($name), deserializer)
            }
        }

        impl clap::ValueEnum for $name {
            fn value_variants<'a>() -> &'a [Self] {
                <Self as strum::VariantArray>::VARIANTS
            }

            fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
                Some(self.as_str().into())
            }
        }
    };
}
pub(crate) use impl_word;

/// Reads a variant of the enum `name` by its word. The error for any other word lists the choices.
pub fn deserialize<'de, T, D>(name: &'static str, deserializer: D) -> Result<T, D::Error>
where
    T: VariantArray + VariantNames + Copy,
    D: Deserializer<'de>,
{
    deserializer.deserialize_enum(name, <T as VariantNames>::VARIANTS, WordVisitor { name, variant: PhantomData })
}

struct WordVisitor<T> {
    name: &'static str,
    variant: PhantomData<T>,
}

impl<'de, T: VariantArray + VariantNames + Copy> Visitor<'de> for WordVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "enum {}", self.name)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<T, A::Error> {
        let (variant, content) = data.variant_seed(self)?;
        content.unit_variant()?;
        Ok(variant)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let words = <T as VariantNames>::VARIANTS;
        let index = words.iter().position(|word| *word == text).ok_or_else(|| E::unknown_variant(text, words))?;
        Ok(<T as VariantArray>::VARIANTS[index])
    }
}

impl<'de, T: VariantArray + VariantNames + Copy> DeserializeSeed<'de> for WordVisitor<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_identifier(self)
    }
}
