//! A simulation as a chart, in text or in SVG.

use std::fmt::{self, Write};

use super::simulate::Booking;
use super::{Simulation, Work};

/// The shortest action is drawn wide enough for its label, unless the chart would then be this many times wider
/// than if all were equally long.
const MAX_STRETCH: f64 = 8.0;

impl Simulation {
    /// The width of a unit of time, in characters.
    fn scale(&self) -> f64 {
        let slots = || self.lanes.iter().flatten();
        let label = slots().map(|slot| slot.action.to_string().len() + 1).max().unwrap_or(1);
        let shortest = slots().map(|slot| slot.end - slot.start).fold(f64::INFINITY, f64::min);
        label as f64 / shortest.max(self.duration() / (MAX_STRETCH * slots().count() as f64))
    }

    /// A line for the whole schedule, and one for each rank.
    fn captions(&self) -> (String, Vec<String>) {
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        let idle = self.idle_times();
        let (duration, speed_up) = (rounded(self.duration()), self.speed_up());
        let bubble = rounded(idle.iter().copied().fold(0.0, f64::max));
        let caption = |(rank, (&idle, peak))| format!("rank {rank}: idle {}, peak microbatches {peak}", rounded(idle));
        let ranks = idle.iter().zip(self.peak_microbatches()).enumerate().map(caption);
        (format!("duration {duration}, bubble {bubble}, speed-up {speed_up:.2}"), ranks.collect())
    }

    /// The chart as an SVG image.
    pub fn to_svg(&self) -> String {
        let mut svg = String::new();
        self.write_svg(&mut svg).expect("a string takes any text");
        svg
    }

    fn write_svg(&self, svg: &mut String) -> fmt::Result {
        const CHAR: f64 = 7.5;
        const ROW: usize = 46;
        let (scale, (title, captions)) = (self.scale() * CHAR, self.captions());
        let (width, height) = ((self.duration() * scale).max(48.0 * CHAR).ceil() + 16.0, 32 + ROW * self.lanes.len());
        let font = r#"font-family="monospace" font-size="12""#;
        writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {font}>"#)?;
        writeln!(svg, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
        writeln!(svg, r#"<text x="8" y="18" font-weight="bold">{title}</text>"#)?;
        for (rank, (lane, caption)) in self.lanes.iter().zip(captions).enumerate() {
            writeln!(svg, r#"<g transform="translate(8 {})"><text y="12">{caption}</text>"#, 26 + ROW * rank)?;
            for &Booking { action, start, end } in lane {
                let fill = match action.work {
                    Work::Forward => "#9ecae1",
                    Work::Backward => "#fdae6b",
                    Work::InputGrad => "#fdd0a2",
                    Work::WeightGrad => "#a1d99b",
                };
                let (x, width) = (start * scale, (end - start) * scale);
                write!(
                    svg,
                    r#"<rect x="{x:.1}" y="18" width="{width:.1}" height="24" fill="{fill}" stroke="white"/>"#
                )?;
                writeln!(svg, r#"<text x="{:.1}" y="34" text-anchor="middle">{action}</text>"#, x + width / 2.0)?;
            }
            writeln!(svg, "</g>")?;
        }
        writeln!(svg, "</svg>")
    }
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, (title, captions)) = (self.scale(), self.captions());
        let fill = |line: &mut String, filler, time: f64, margin| {
            let column = ((time * scale).round() as usize).saturating_sub(margin);
            line.extend(std::iter::repeat_n(filler, column.saturating_sub(line.len())));
        };
        for lane in &self.lanes {
            let mut line = String::new();
            for &Booking { action, start, end } in lane {
                fill(&mut line, ' ', start, 0);
                write!(line, "{action}")?;
                fill(&mut line, '-', end, 1);
                line.push(' ');
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        writeln!(f, "\n{title}\n{}", captions.join("\n"))
    }
}
