//! What kind of memory lies at an address, from `/proc/self/maps`.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// The extent of the mappings that hold `bytes`, if all are private and anonymous.
///
/// Other memory can lose its pages unannounced, when a file is cut or another process drops them.
pub fn anonymous_around(bytes: &Range<usize>) -> Option<Range<usize>> {
    let mut start = None;
    for line in BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n') {
        let (mapping, is_anonymous) = parse(&String::from_utf8_lossy(&line.ok()?))?;
        if mapping.end <= bytes.start {
            continue;
        }
        let start = *start.get_or_insert(mapping.start);
        if !is_anonymous || start > bytes.start {
            return None;
        }
        if mapping.end >= bytes.end {
            return Some(start..mapping.end);
        }
    }
    None
}

fn parse(line: &str) -> Option<(Range<usize>, bool)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let is_private = fields.next()?.ends_with('p');
    let has_no_file = fields.nth(2)? == "0" || fields.next() == Some("/anon_hugepage");
    let address = |text| usize::from_str_radix(text, 16).ok();
    Some((address(start)?..address(end)?, is_private && has_no_file))
}
