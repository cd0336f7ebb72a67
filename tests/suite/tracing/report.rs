//! `weft report`, and its page in a browser.

use tempfile::TempDir;
use weft_tests::Finished;

use super::browser::Browser;
use super::{profile_row, run, shell};

/// Runs a script that leaves a trace in `t`, and opens the report of that.
#[track_caller]
fn report_of(script: &str, name: &str) -> (Finished, Browser) {
    let folder = TempDir::new().unwrap();
    let page = folder.path().join("report.html");
    let script = format!(r#"{script}; weft report t --output "$PAGE""#);
    let job = shell(&script).env("PAGE", &page).env("NAME", name).run();
    (job.succeeded(), Browser::open(&page))
}

/// Where the mouse is over the matrix's cell for two ranks, in a job of up to 5.
fn cell(from: u32, to: u32) -> [f64; 2] {
    [96.0 + 80.0 * f64::from(to), 80.0 + 80.0 * f64::from(from)]
}

#[test]
fn the_page_agrees_with_the_profile_and_the_program() {
    let (job, mut page) = report_of(
        "build tracing/tour; mpiexec --profile --trace t -n 4 ./tour",
        "",
    );
    let rows = page.table("calls");
    for row in &rows[..15] {
        assert_eq!(row.join(" "), profile_row(&job, &row[0]).join(" "), "{job}");
    }
    for (call, count, sent, received) in [
        ("MPI_Irecv", "8", "-", "320 B"),
        ("MPI_Startall", "8", "960 B", "960 B"),
        ("MPI_Iallreduce", "4", "112 B", "112 B"),
        ("MPI_Get", "4", "-", "64 B"),
        ("MPI_File_iread", "4", "-", "160 B"),
        ("MPI_File_write_at_all", "4", "400 B", "-"),
    ] {
        let row = rows.iter().find(|row| row[0] == call).unwrap();
        assert_eq!(
            [&row[1], &row[4], &row[5]],
            [count, sent, received],
            "{call}"
        );
    }
    assert!(
        page.table("communicators")
            .contains(&["bridge", "3 + 1", "1", "36 B"].map(Into::into).into())
    );

    // One message went through "odd", and one through "bridge".
    page.mouse("Moved", "matrix", cell(1, 3));
    assert_eq!(page.text("tooltip"), "rank 1 → rank 3\n60 B in 2 messages");
    assert!(page.text("detail").starts_with("49 messages in view"));
    assert!(page.complaints.is_empty(), "{:?}", page.complaints);
}

#[test]
fn a_million_events_can_be_explored_and_names_stay_text() {
    let name = r#"</script><!--<img id=made src=x onerror="alert(1)">&amp;{data}"#;
    let script = r#"sed '1i #line 1 "<b id=made>.c"' "$TESTS/c/tracing/ring.c" >ring.c
                    mpicc -g ring.c -o ring; WEFT_TRACE=t ./ring 170000 "$NAME""#;
    let (_, mut page) = report_of(script, name);
    assert!(page.text("summary").contains("The trace has 1,02"));
    assert_eq!(
        page.table("communicators"),
        [[name, "1", "170000", "1.36 MB"]]
    );
    let callers = page.table("callers");
    assert!(
        callers[0][1].starts_with("main, <b id=made>.c:"),
        "{callers:?}"
    );

    // A bar's height is its share of the time, so no one line of pixels is sure to cross it.
    let painted = page.evaluate(
        "const canvas = document.getElementById('timeline');
         const { data } = canvas.getContext('2d').getImageData(200, 0, 900, canvas.height);
         const isColour = (rgb) => Math.max(...rgb) - Math.min(...rgb) > 30;
         data.filter((_, at) => at % 4 == 0 && isColour(data.subarray(at, at + 3))).length",
    );
    assert!(painted.as_u64().unwrap() >= 900, "the timeline is blank");
    let whole = page.text("range");
    assert_eq!(page.text("detail"), "Zoom in to see the messages.");
    page.mouse("Pressed", "timeline", [600.0, 10.0]);
    page.mouse("Moved", "timeline", [640.0, 10.0]);
    page.mouse("Released", "timeline", [640.0, 10.0]);
    assert_ne!(page.text("range"), whole);
    (0..6).for_each(|_| page.click("zoom-in"));
    assert!(page.text("detail").contains(" in view"));
    page.mouse("Moved", "timeline", [600.0, 10.0]);
    assert!(page.text("tooltip").contains("\nrank 0 on "));
    page.click("zoom-all");
    assert_eq!(page.text("range"), whole);

    assert_eq!(
        page.evaluate("document.querySelectorAll('#made').length"),
        0
    );
    assert!(page.complaints.is_empty(), "{:?}", page.complaints);
}

#[test]
fn a_missing_or_damaged_trace_is_named() {
    run("weft report nowhere")
        .failed()
        .reported("nowhere/traces.otf2 does not exist");
    run(
        "build tracing/ring; mpiexec --trace t -n 2 ./ring 1000; truncate -s 20000 t/traces/1.evt
         weft report t",
    )
    .failed()
    .reported("cannot read t/traces.otf2: rank 1");
}
