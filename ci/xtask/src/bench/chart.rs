//! The chart of all saved groups: a dot for each row's ratio, and a mark for the target.

use std::fs;
use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::groups::{GROUPS, Group, Timed};
use super::table::{geometric_mean, ratios_in};

const LOWEST: f64 = 0.1;
const HIGHEST: f64 = 100.0;
const WON: RGBColor = RGBColor(31, 119, 180);
const LOST: RGBColor = RGBColor(214, 39, 40);

/// Draws `ratios.svg` from the tables in `folder` that compare Weft with other MPIs.
pub fn draw(folder: &Path) -> Result<()> {
    let saved = |group: &'static Group| {
        let table = fs::read_to_string(folder.join(group.name).with_extension("md")).ok()?;
        Some((group, ratios_in(&table))).filter(|(_, ratios)| !ratios.is_empty())
    };
    let against_peers = |group: &&Group| {
        matches!(
            group.timed,
            Timed::Rows | Timed::WholeJob | Timed::Prebuilt(_)
        )
    };
    let groups: Vec<_> = GROUPS
        .iter()
        .filter(against_peers)
        .filter_map(saved)
        .collect();

    let path = folder.join("ratios.svg");
    let page = SVGBackend::new(&path, (820, 70 + 34 * groups.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(12)
        .margin_left(170)
        .x_label_area_size(44)
        .build_cartesian_2d((LOWEST..HIGHEST).log_scale(), groups.len() as f64..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .x_label_formatter(&|ratio| format!("{ratio}x"))
        .label_style(("sans-serif", 15))
        .x_desc("The fastest peer's time over Weft's. Dots are rows, and a cross is the target.")
        .draw()?;

    for (line, (group, ratios)) in groups.iter().enumerate() {
        let middle = line as f64 + 0.5;
        chart.draw_series(ratios.iter().enumerate().map(|(index, &ratio)| {
            let spread = (index % 9) as f64 / 16.0 - 0.25;
            let colour = if ratio < 1.0 { LOST } else { WON };
            Circle::new(
                (ratio.clamp(LOWEST, HIGHEST), middle + spread),
                2,
                colour.mix(0.6).filled(),
            )
        }))?;
        chart.draw_series([Cross::new((group.target, middle), 5, BLACK.stroke_width(2))])?;
        let (left, height) = chart.backend_coord(&(LOWEST, middle));
        let label = format!("{}: {:.2}x", group.name, geometric_mean(ratios));
        let style = TextStyle::from(("sans-serif", 16)).pos(Pos::new(HPos::Right, VPos::Center));
        page.draw_text(&label, &style, (left - 10, height))?;
    }
    Ok(page.present()?)
}
