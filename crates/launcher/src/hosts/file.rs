//! Host files, in Open MPI's syntax (`name slots=4`) and MPICH's (`name:4`).

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Host, parse_slots, split_entry};
use crate::text_file;

/// Room for a line for each of a million ranks.
const MAX_BYTES: u64 = 64 << 20;

pub fn read_file(path: &Path) -> Result<Vec<Host>> {
    let hosts = text_file::read(path, MAX_BYTES).and_then(|text| parse(&text));
    hosts.with_context(|| format!("host file {}", path.display()))
}

pub(super) fn parse(text: &[u8]) -> Result<Vec<Host>> {
    let mut hosts = Vec::new();
    // Only comments can hold more than ASCII, so their encoding does not matter.
    for (index, line) in String::from_utf8_lossy(text).lines().enumerate() {
        hosts.extend(parse_line(line).with_context(|| format!("line {}", index + 1))?);
    }
    ensure!(!hosts.is_empty(), "it names no host");
    Ok(hosts)
}

fn parse_line(line: &str) -> Result<Option<Host>> {
    let mut words: Vec<String> = Vec::new();
    for word in line
        .split('#')
        .next()
        .unwrap_or_default()
        .split_whitespace()
    {
        // Spaces around `=` and `:` do not separate words.
        let is_open = |last: &str| last.ends_with(['=', ':']) && !last.ends_with("::");
        match words.last_mut() {
            Some(last) if is_open(last) || word.starts_with(['=', ':']) => last.push_str(word),
            _ => words.push(word.into()),
        }
    }
    let Some((entry, attributes)) = words.split_first() else {
        return Ok(None);
    };

    let (name, mut slots) = split_entry(entry)?;
    let mut max_slots = None;
    for attribute in attributes {
        let (key, value) = attribute.split_once('=').unwrap_or_default();
        let field = match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => &mut slots,
            "max_slots" | "max-slots" => &mut max_slots,
            _ => bail!("expected slots=N or max_slots=N after the host, not {attribute:?}"),
        };
        let earlier = field.replace(parse_slots(value)?);
        ensure!(
            earlier.is_none(),
            "{attribute:?} gives the slots a second time"
        );
    }
    Ok(Some(Host {
        name: name.into(),
        slots: slots.or(max_slots).unwrap_or(1),
        max_slots,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<Host>> {
        super::parse(&text_file::normalize(text.as_bytes())?)
    }

    #[test]
    fn both_syntaxes_are_read_however_they_were_saved() {
        let text = "\u{feff}# rack 1\r\n a:2 \r\n\r\nb\tSlots = 3 # fast\rc\n[fe80::1] : 4\n::2\n\
                    d max-slots=5";
        let hosts = parse(text).unwrap();
        let read: Vec<_> = hosts.iter().map(|h| (h.name.as_str(), h.slots)).collect();
        let expected = [
            ("a", 2),
            ("b", 3),
            ("c", 1),
            ("fe80::1", 4),
            ("::2", 1),
            ("d", 5),
        ];
        assert_eq!(read, expected);
        assert_eq!(hosts[5].max_slots, Some(5));
    }

    #[test]
    fn a_file_without_end_is_refused() {
        let error = format!("{:#}", read_file(Path::new("/dev/zero")).unwrap_err());
        assert!(error.contains("longer than"), "{error}");
    }

    #[test]
    fn a_wrong_line_is_named_with_its_cause() {
        for (line, cause) in [
            ("b slots=many", "\"many\" is not a number"),
            ("b:-1", "\"-1\" is not a number"),
            ("b 4", "not \"4\""),
            ("b:2 slots=3", "a second time"),
            ("-v", "not a host name"),
            ("b,c", "not a host name"),
        ] {
            let error = format!("{:#}", parse(&format!("a\r\n\r\n{line}\r\n")).unwrap_err());
            assert!(
                error.starts_with("line 3: ") && error.contains(cause),
                "{error}"
            );
        }
    }
}
