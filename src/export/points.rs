//! The heads that find points, in ONNX's operators.

use anyhow::Result;
use candle_core::Tensor;

use super::graph::{Graph, window};
use super::proto::Attribute;
use crate::model::{REACH, cell_centres};
use crate::size::Size;

impl Graph {
    /// Returns N x 2P coordinates, for P points.
    pub(super) fn soft_argmax(&mut self, map: &str, cells: Size, points: usize) -> Result<String> {
        let (logits, votes) = self.votes(map, cells, points, &cell_centres(cells))?;
        let shares = self.softmax(&logits, 2);
        let means = self.node("MatMul", &[&votes, &shares], &[]);
        Ok(self.node("Flatten", &[&means], &[]))
    }

    /// Returns N x 3P: the coordinates of P points, and then their confidences. Lengths are in
    /// cells until the end.
    pub(super) fn heat_map(&mut self, map: &str, cells: Size, points: usize) -> Result<String> {
        let area = cells.area();
        let half = [cells.width, cells.height].map(|side| side as f32 / 2.0);
        let mut centres = cell_centres(cells);
        centres.iter_mut().enumerate().for_each(|(index, centre)| *centre *= half[index / area]);
        let (logits, votes) = self.votes(map, cells, points, &centres)?;

        // `near` will be N x P x 1 x A: the weight of each cell, by its distance from the hottest.
        let by_cell: Vec<_> =
            (0..area).flat_map(|cell| [centres[cell], centres[area + cell]]).collect();
        let by_cell = self.constant(&[area, 2, 1], &by_cell);
        let flat = self.reshape(&logits, &[points, area]);
        let hottest = self.node(
            "ArgMax",
            &[&flat],
            &[Attribute::int("axis", 2), Attribute::int("keepdims", 0)],
        );
        let peaks = self.node("Gather", &[&by_cell, &hottest], &[]);
        let ways = self.with_constant("Sub", &peaks, &[2, area], &centres);
        let distances = self.node("ReduceL2", &[&ways], &[Attribute::ints("axes", &[2])]);
        let slope = [Attribute::float("alpha", -1.0), Attribute::float("beta", REACH as f32)];
        let near = self.node("HardSigmoid", &[&distances], &slope);

        let shares = self.softmax(&logits, 2);
        let near_votes = self.node("Mul", &[&votes, &near], &[]);
        let [sums, totals] =
            [&near_votes, &near].map(|it| self.node("MatMul", &[it, &shares], &[]));
        let positions = self.node("Div", &[&sums, &totals], &[]);
        let positions = self.with_constant("Div", &positions, &[2, 1], &half);

        let nowhere = self.integers(&[0, 0, 0, 0, 0, 0, 1, 0]);
        let logits = self.node("Pad", &[&logits, &nowhere], &[]);
        let shares = self.softmax(&logits, 2);
        let shares = self.slice(&shares, 2, 0..area);
        let confidences = self.node("MatMul", &[&near, &shares], &[]);

        let parts = [positions, confidences].map(|part| self.node("Flatten", &[&part], &[]));
        Ok(self.node("Concat", &[&parts[0], &parts[1]], &[Attribute::int("axis", 1)]))
    }

    /// Returns the N x P x A x 1 logits of A cells, and their N x P x 2 x A votes, which are
    /// `centres` plus offsets.
    fn votes(
        &mut self,
        map: &str,
        cells: Size,
        points: usize,
        centres: &[f32],
    ) -> Result<(String, String)> {
        // The rows are all points' logits, then their x offsets, then their y offsets.
        let weight = self.take("head.fc1.weight")?.reshape((3, points, ()))?;
        let bias = self.take("head.fc1.bias")?.reshape((3, points))?;
        let mut project = |name: &str, first: usize, count: usize| -> Result<String> {
            let by_point =
                |rows: &Tensor| rows.narrow(0, first, count)?.transpose(0, 1)?.flatten_to(1);
            let weight = by_point(&weight)?.unsqueeze(2)?.unsqueeze(3)?;
            let weight = self.tensor(&format!("head.{name}.weight"), &weight)?;
            let bias = self.tensor(&format!("head.{name}.bias"), &by_point(&bias)?)?;
            Ok(self.node("Conv", &[map, &weight, &bias], &window(1, 1)))
        };
        let logits = project("logits", 0, 1)?;
        let offsets = project("offsets", 1, 2)?;
        let area = cells.area();
        let offsets = self.reshape(&offsets, &[points, 2, area]);
        Ok((
            self.reshape(&logits, &[points, area, 1]),
            self.with_constant("Add", &offsets, &[2, area], centres),
        ))
    }
}
