//! Damaged host files and lists.

use weft_fuzz::damage_text;

use super::{Host, file, parse_list, slurm};
use crate::command_line::MAX_RANKS;
use crate::text_file;

const WORDS: &[&str] = &[
    "slots",
    "max_slots",
    "cpu",
    "=",
    ":",
    "::",
    "[",
    "]",
    ",",
    "@",
    "(x",
    ")",
    "node",
    "fe80::1",
];

/// What was accepted is safe to give to ssh, and means the same when it is written out again.
fn check(hosts: &[Host]) {
    for host in hosts {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._@:".contains(c);
        assert!(host.name.chars().all(is_plain), "{host:?}");
        assert!(
            !host.name.starts_with('-') && host.slots <= MAX_RANKS,
            "{host:?}"
        );
        let entry = match host.name.contains(':') {
            true => format!("[{}]:{}", host.name, host.slots),
            false => format!("{}:{}", host.name, host.slots),
        };
        let again = Host::new(&host.name, host.slots);
        assert_eq!(parse_list(&entry).unwrap(), [again]);
    }
}

#[test]
fn host_files() {
    let text =
        "# rack 1\na:2\nme@b.example slots=3 max_slots=4 # fast\n[fe80::1]:4\n10.0.0.1 cpu=2\n";
    weft_fuzz::run(|random| {
        let text = text_file::normalize(damage_text(random, text, WORDS).as_bytes());
        let hosts = text.and_then(|text| file::parse(&text));
        hosts.inspect(|hosts| check(hosts)).is_ok()
    });
}

#[test]
fn host_lists() {
    weft_fuzz::run(|random| {
        let hosts = parse_list(&damage_text(random, "a:2,b, [::1]:3,::2", WORDS));
        hosts.inspect(|hosts| check(hosts)).is_ok()
    });
}

#[test]
fn slurms_counts_of_tasks() {
    weft_fuzz::run(|random| {
        let counts = slurm::expand_counts(&damage_text(random, "4(x2),3,16(x100)", WORDS));
        let is_sane = |count| count <= MAX_RANKS;
        counts
            .map(|counts| assert!(counts.take(1000).all(is_sane)))
            .is_ok()
    });
}
