//! The constants of each ABI: `table/constants.txt`.

use crate::Abi;

#[derive(Debug)]
pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    values: [Option<i64>; Abi::ALL.len()],
}

impl Constant {
    /// `None` if the ABI lacks the constant, or exports it as a symbol.
    pub fn value(&self, abi: Abi) -> Option<i64> {
        self.values[abi as usize]
    }
}

pub fn constants() -> Vec<Constant> {
    let mut c_type = "";
    let mut constants = Vec::new();
    for row in crate::rows(include_str!("../table/constants.txt")) {
        if let Some(heading) = row.strip_prefix('[') {
            c_type = heading.trim_end_matches(']');
            continue;
        }
        let columns: Vec<_> = row.split_whitespace().collect();
        constants.push(Constant {
            name: columns[0],
            c_type,
            values: Abi::ALL.map(|abi| parse_value(columns[1 + abi as usize])),
        });
    }
    constants
}

fn parse_value(text: &str) -> Option<i64> {
    let parsed = match text.strip_prefix("0x") {
        _ if text == "-" => return None,
        Some(digits) => i64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    Some(parsed.unwrap_or_else(|_| panic!("`{text}` is not the value of a constant")))
}

/// Rust source: a `const` for each constant, and `ALL` of them, sorted by name.
pub fn rust_constants() -> String {
    let mut source = String::new();
    let mut names = Vec::new();
    for Constant {
        name,
        c_type,
        values,
    } in constants()
    {
        source += &format!(
            "pub const {name}: &Constant = \
             &Constant {{ name: {name:?}, c_type: {c_type:?}, values: {values:?} }};\n"
        );
        names.push(name);
    }
    names.sort_unstable();
    source + &format!("pub static ALL: &[&Constant] = &[{}];\n", names.join(", "))
}
