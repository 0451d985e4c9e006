//! Finds an image's functions by their names in Rust.

use anyhow::{Context, Result};
use iced_x86::Instruction;
use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};

use super::instructions::decode;

/// An image with its symbols demangled, which takes far longer than searching them.
pub(super) struct Symbols<'image> {
    elf: object::File<'image>,
    names: Vec<(String, SymbolIndex)>,
}

impl<'image> Symbols<'image> {
    pub(super) fn read(image: &'image [u8]) -> Result<Self> {
        let elf = object::File::parse(image)?;
        let mut names = Vec::new();
        for symbol in elf.symbols().filter(|symbol| symbol.size() > 0) {
            let name = format!("{:#}", rustc_demangle::demangle(symbol.name()?));
            names.push((name.replace("::<", "<"), symbol.index()));
        }
        Ok(Self { elf, names })
    }

    /// The code of each function whose name contains `part`.
    pub(super) fn functions(&self, part: &str) -> impl Iterator<Item = Result<Vec<Instruction>>> {
        self.names.iter().filter(move |(name, _)| name.contains(part)).map(|&(_, index)| {
            let symbol = self.elf.symbol_by_index(index)?;
            let section =
                self.elf.section_by_index(symbol.section_index().context("no section")?)?;
            let bytes = section.data_range(symbol.address(), symbol.size())?.context("no code")?;
            Ok(decode(bytes, symbol.address()))
        })
    }
}
