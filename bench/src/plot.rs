//! Latency by percentile, as an SVG. Both scales are logarithmic.

use crate::results::Comparison;

const SIZE: (f64, f64) = (760.0, 400.0);
const LEFT: f64 = 76.0;
const RIGHT: f64 = 600.0;
const TOP: f64 = 52.0;
const BOTTOM: f64 = 356.0;
/// The last percentile that is drawn has this many nines.
const NINES: f64 = 3.0;
/// A palette whose colours can be told apart with any kind of colour vision.
const COLOURS: [&str; 6] = ["#009e73", "#d55e00", "#0072b2", "#cc79a7", "#777777", "#e69f00"];

pub(crate) fn latency(Comparison { workload, load, servers }: &Comparison) -> String {
    let nines = |percentile: f64| -(1.0 - percentile / 100.0).log10();
    let curves = Vec::from_iter(servers.iter().map(|row| {
        let points = row.latency.iter().map(|&(at, millis)| (nines(at), millis.max(0.001).log10()));
        Vec::from_iter(points.filter(|(nines, _)| *nines < NINES + 0.01))
    }));
    let powers = || curves.iter().flatten().map(|(_, power)| *power);
    let low = powers().fold(f64::MAX, f64::min).floor();
    let high = powers().fold(low + 1.0, f64::max).ceil();
    let x = |nines: f64| LEFT + (RIGHT - LEFT) * nines / NINES;
    let y = |power: f64| BOTTOM - (BOTTOM - TOP) * (power - low) / (high - low);

    let mut parts =
        vec![text((LEFT, 28.0), r#"font-weight="bold""#, &format!("{workload}: {load}"))];
    for power in low as i32..=high as i32 {
        let at = y(power.into());
        parts.push(format!(r##"<path d="M{LEFT} {at:.1}H{RIGHT}" stroke="#ddd"/>"##));
        parts.push(text(
            (LEFT - 8.0, at + 4.0),
            r#"text-anchor="end""#,
            &format!("{} ms", 10f64.powi(power)),
        ));
    }
    for percentile in [50.0, 90.0, 99.0, 99.9] {
        let at = x(nines(percentile));
        parts.push(format!(r##"<path d="M{at:.1} {TOP}V{BOTTOM}" stroke="#ddd"/>"##));
        parts.push(text((at, BOTTOM + 20.0), r#"text-anchor="middle""#, &format!("p{percentile}")));
    }
    for (index, ((row, curve), colour)) in
        servers.iter().zip(&curves).zip(COLOURS.iter().cycle()).enumerate()
    {
        let points = String::from_iter(
            curve.iter().map(|&(nines, power)| format!("{:.1},{:.1} ", x(nines), y(power))),
        );
        let key_at = TOP + 8.0 + 22.0 * index as f64;
        let stroke = format!(r#"fill="none" stroke="{colour}" stroke-width="2.5""#);
        parts.push(format!(r#"<polyline points="{points}" {stroke}/>"#));
        parts.push(format!(r#"<path d="M{} {key_at}h18" {stroke}/>"#, RIGHT + 16.0));
        parts.push(text((RIGHT + 40.0, key_at + 4.0), "", &row.server));
    }
    let (width, height) = SIZE;
    let parts = parts.join("\n");
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
{parts}
</svg>
"##
    )
}

fn text((x, y): (f64, f64), attributes: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{text}</text>"#)
}
