//! Tables of rules, as `weft tune` writes them and people edit them.
//!
//! ```text
//! # collective  shape  ranks  up to  algorithm
//! allreduce     node   2-8    4K     shared
//! ```

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::{Algorithm, Collective, Machine, Shape};
use crate::{Result, error};

/// A longer file is refused.
const LONGEST_FILE: u64 = 1 << 20;
const ANY: &str = "*";
const UNITS: [(&str, u32); 3] = [("M", 20), ("K", 10), ("", 0)];

/// One line of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub collective: Collective,
    /// `None` for any.
    pub shape: Option<Shape>,
    pub ranks: RangeInclusive<u32>,
    /// The largest size in bytes: a power of two, or `usize::MAX`.
    pub up_to: usize,
    pub algorithm: Algorithm,
}

/// Rules, of which the first that fits wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub rules: Vec<Rule>,
}

impl Table {
    /// Where `weft tune` writes, and jobs look, unless they are told otherwise.
    pub fn default_path() -> Option<PathBuf> {
        let configuration = std::env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty());
        let configuration = configuration
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        Some(configuration?.join("weft/collectives.txt"))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let refuse = |cause: &dyn fmt::Display| {
            error!(Arg, "the table of collectives {}: {cause}", path.display())
        };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
        match read.map_err(|error: io::Error| refuse(&error))? as u64 {
            ..=LONGEST_FILE => {
                Self::parse(&String::from_utf8_lossy(&bytes)).map_err(|cause| refuse(&cause))
            }
            _ => Err(refuse(&format_args!(
                "it is longer than {LONGEST_FILE} bytes"
            ))),
        }
    }

    /// The lines of a table, whichever system ended them.
    pub fn lines(text: &str) -> impl Iterator<Item = &str> {
        text.trim_start_matches('\u{feff}')
            .lines()
            .flat_map(|line| line.split('\r'))
    }

    /// The error names the line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(Self::lines(text)) {
            let content = line.split('#').next().unwrap_or_default();
            let fields: Vec<_> = content.split_whitespace().collect();
            if !fields.is_empty() {
                rules
                    .push(Rule::parse(&fields).map_err(|cause| format!("line {number}: {cause}"))?);
            }
        }
        Ok(Self { rules })
    }

    /// Reads a list such as `allreduce=ring,bcast=binomial`. An algorithm on its own stands for
    /// every collective that has it.
    pub fn forcing(list: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        let everywhere = |collective, algorithm| Rule {
            collective,
            shape: None,
            ranks: 1..=u32::MAX,
            up_to: usize::MAX,
            algorithm,
        };
        for item in list
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            if let Some((collective, algorithm)) = item.split_once('=') {
                let collective = one_of(Collective::ALL, collective.trim(), "a collective")?;
                rules.push(everywhere(
                    collective,
                    algorithm_of(collective, algorithm.trim())?,
                ));
            } else {
                let algorithm = one_of(Algorithm::ALL, item, "an algorithm")?;
                let owners = Collective::ALL
                    .iter()
                    .filter(|owner| owner.algorithms().contains(&algorithm));
                rules.extend(owners.map(|&collective| everywhere(collective, algorithm)));
            }
        }
        Ok(Self { rules })
    }
}

impl Rule {
    pub(super) fn concerns(&self, collective: Collective, machine: &Machine) -> bool {
        self.collective == collective
            && self.shape.is_none_or(|shape| shape == machine.shape)
            && self.ranks.contains(&machine.ranks)
            && machine.can_run(collective, self.algorithm)
    }

    fn parse(fields: &[&str]) -> Result<Self, String> {
        let &[collective, shape, ranks, up_to, algorithm] = fields else {
            let count = fields.len();
            return Err(format!(
                "a rule has 5 fields between spaces (collective, shape, ranks, size, algorithm), not {count}"
            ));
        };
        let collective = one_of(Collective::ALL, collective, "a collective")?;
        let shape = (shape != ANY)
            .then(|| one_of(Shape::ALL, shape, "a shape"))
            .transpose()?;
        let ranks = parse_ranks(ranks).ok_or_else(|| {
            format!(
                "{} is not a number of ranks such as 8, 2-16, 17-* or *",
                quoted(ranks)
            )
        })?;
        let up_to = parse_size(up_to).ok_or_else(|| {
            format!(
                "{} is not * or a power of two up to 64M, such as 512 or 4K",
                quoted(up_to)
            )
        })?;
        let algorithm = algorithm_of(collective, algorithm)?;
        match shape {
            Some(shape) if !algorithm.runs_on(shape) => {
                Err(format!("{algorithm} cannot run on the shape {shape}"))
            }
            _ => Ok(Self {
                collective,
                shape,
                ranks,
                up_to,
                algorithm,
            }),
        }
    }
}

fn algorithm_of(collective: Collective, word: &str) -> Result<Algorithm, String> {
    one_of(
        collective.algorithms(),
        word,
        &format!("an algorithm for {collective}"),
    )
}

fn one_of<T: Copy + fmt::Display>(choices: &[T], word: &str, kind: &str) -> Result<T, String> {
    let names: Vec<_> = choices.iter().map(T::to_string).collect();
    let position = names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(word));
    position.map(|index| choices[index]).ok_or_else(|| {
        format!(
            "{} is not {kind}: use one of {}",
            quoted(word),
            names.join(", ")
        )
    })
}

/// The start of a word, fit to print whatever it holds.
fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(40).collect::<String>())
}

fn parse_ranks(word: &str) -> Option<RangeInclusive<u32>> {
    let (fewest, most) = word.split_once('-').unwrap_or((word, word));
    let bound = |word: &str, any: u32| {
        if word == ANY {
            Some(any)
        } else {
            word.parse().ok()
        }
    };
    Some(bound(fewest, 1)?..=bound(most, u32::MAX)?)
        .filter(|ranks| *ranks.start() > 0 && !ranks.is_empty())
}

fn parse_size(word: &str) -> Option<usize> {
    if word == ANY {
        return Some(usize::MAX);
    }
    let word = word.to_ascii_uppercase();
    let word = word
        .strip_suffix("IB")
        .or(word.strip_suffix('B'))
        .unwrap_or(&word);
    let (number, shift) = UNITS
        .iter()
        .find_map(|&(unit, shift)| Some((word.strip_suffix(unit)?, shift)))?;
    let bytes = number.parse::<usize>().ok()?.checked_mul(1 << shift)?;
    (bytes.is_power_of_two() && bytes < 1 << (super::SIZE_CLASSES - 1)).then_some(bytes)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.shape.map_or(ANY.into(), |shape| shape.to_string());
        let ranks = match (*self.ranks.start(), *self.ranks.end()) {
            (1, u32::MAX) => ANY.into(),
            (fewest, u32::MAX) => format!("{fewest}-{ANY}"),
            (fewest, most) if fewest == most => fewest.to_string(),
            (fewest, most) => format!("{fewest}-{most}"),
        };
        let unit = UNITS
            .iter()
            .find(|(_, shift)| self.up_to.trailing_zeros() >= *shift);
        let up_to = match unit {
            Some((unit, shift)) if self.up_to != usize::MAX => {
                format!("{}{unit}", self.up_to >> shift)
            }
            _ => ANY.into(),
        };
        write!(
            f,
            "{:<15} {shape:<8} {ranks:<7} {up_to:<6} {}",
            self.collective, self.algorithm
        )
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# collective    shape    ranks   up to  algorithm")?;
        self.rules.iter().try_for_each(|rule| writeln!(f, "{rule}"))
    }
}
