//! `report.html`: one page that needs nothing but itself.

use chessprint_store::StepRecord;

use crate::Evaluation;

const TEMPLATE: &str = include_str!("report.html");
/// The loss is averaged down to about this many points.
const POINTS: usize = 200;

/// The page for an evaluation on the dataset that `data` describes.
pub fn render(evaluation: &Evaluation, steps: &[StepRecord], data: &str) -> String {
    let rows = evaluation.figures.iter().map(|figure| {
        format!(
            "<tr><td>{}<td>{}<td>{}<td>{}<td>{:.1}%<td>{:.1}%\n",
            figure.group.describe(),
            figure.query_games,
            figure.players,
            figure.queries,
            100.0 * figure.p_at_1,
            100.0 * figure.p_at_5
        )
    });
    let candidates = evaluation.figures.first().map_or(0, |figure| figure.candidates);
    TEMPLATE
        .replace("{rows}", &rows.collect::<String>())
        .replace("{candidates}", &candidates.to_string())
        .replace("{curve}", &curve(steps))
        // Last, so that nothing in the user's text is taken for a placeholder.
        .replace("{data}", &escape(data))
}

/// The inside of a 640 x 240 picture of the loss.
fn curve(steps: &[StepRecord]) -> String {
    let mean =
        |steps: &[StepRecord]| steps.iter().map(|record| record.loss).sum::<f32>() / steps.len() as f32;
    let losses: Vec<_> = steps.chunks(steps.len().div_ceil(POINTS).max(1)).map(mean).collect();
    let top = losses.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let point = |(index, loss): (usize, &f32)| {
        format!(
            "{:.1},{:.1} ",
            50.0 + 580.0 * index as f32 / (losses.len().max(2) - 1) as f32,
            210.0 - 200.0 * loss / top
        )
    };
    format!(
        r#"<path d="M50 10V210H630"/><polyline points="{}"/>
<text x="44" y="16">{top:.2}</text><text x="44" y="214">0</text><text x="630" y="230">step {}</text>"#,
        losses.iter().enumerate().map(point).collect::<String>(),
        steps.last().map_or(0, |record| record.step)
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text() {
        let page = render(&Evaluation { figures: Vec::new() }, &[], "<script>{rows}&");
        assert!(page.contains("&lt;script&gt;{rows}&amp;") && !page.contains("<script>"));
    }
}
