//! `weft report`: a trace as one page that needs no other file and no network.
//!
//! The page is fixed text plus one block of JSON. Its script puts every name on the page as text.

#![forbid(unsafe_code)]

mod catalog;
mod digest;
mod matrix;
mod timeline;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use weft_otf2::Reader;
pub use weft_tools::ANCHOR;
use weft_tools::profile::{Profile, duration, size};

use crate::catalog::Catalog;
use crate::digest::Digest;

/// How many callers, and how many communicators, the page lists.
const LISTED: usize = 25;

/// The page for the archive in `folder`.
pub fn page(folder: &Path) -> Result<String> {
    let anchor = folder.join(ANCHOR);
    let hint = match anchor.with_extension("").is_dir() {
        true => "the job has not reached MPI_Finalize",
        false => "`mpiexec --trace DIR` writes one",
    };
    ensure!(
        anchor.is_file(),
        "{} does not exist: {hint}",
        anchor.display()
    );
    let unreadable = || format!("cannot read {}", anchor.display());
    let mut reader = Reader::open(&anchor).with_context(unreadable)?;
    let catalog = Catalog::new(reader.definitions().with_context(unreadable)?);
    let digest = Digest::read(&mut reader, &catalog).with_context(unreadable)?;

    let folder = folder.canonicalize()?;
    let data = json!({
        "title": folder.file_name().unwrap_or_default().to_string_lossy(),
        "events": catalog.events(),
        "summary": digest.profile.summary(),
        "calls": { "headings": Profile::HEADINGS, "rows": digest.profile.rows(usize::MAX) },
        "callers": {
            "headings": ["Call", "Made in", "Count", "Time"],
            "rows": caller_rows(&catalog, &digest),
        },
        "communicators": {
            "headings": ["Name", "Ranks", "Messages", "Bytes"],
            "rows": communicator_rows(&catalog, &digest),
        },
        "kinds": Vec::from_iter(digest.kinds.keys().map(|&(region, context)| {
            [catalog.region(region).into(), catalog.caller(context)]
        })),
        "matrix": digest.matrix,
    });
    let timeline = serde_json::to_string(&digest.timeline.finish())?;
    // Only a `<` can end a script element or change how one is parsed, and JSON has it only in strings.
    let data = format!("[{data},{timeline}]").replace('<', "\\u003c");
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        script = concat!(
            include_str!("page/common.js"),
            include_str!("page/timeline.js"),
            include_str!("page/matrix.js"),
            include_str!("page/main.js"),
        ),
        data = data,
    ))
}

fn caller_rows(catalog: &Catalog, digest: &Digest) -> Vec<[String; 4]> {
    let mut kinds: Vec<_> = digest.kinds.iter().collect();
    kinds.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.nanoseconds));
    let rows = kinds.into_iter().map(|(&(region, context), tally)| {
        let (call, caller) = (catalog.region(region).into(), catalog.caller(context));
        [
            call,
            caller,
            tally.calls.to_string(),
            duration(tally.nanoseconds),
        ]
    });
    rows.take(LISTED).collect()
}

fn communicator_rows(catalog: &Catalog, digest: &Digest) -> Vec<[String; 4]> {
    let mut comms: Vec<_> = digest.comms.iter().collect();
    comms.sort_by_key(|&(comm, flow)| (std::cmp::Reverse(flow.bytes), comm));
    let rows = comms.into_iter().map(|(&comm, flow)| {
        let (name, ranks) = catalog.describe_comm(comm);
        [name, ranks, flow.messages.to_string(), size(flow.bytes)]
    });
    rows.take(LISTED).collect()
}
