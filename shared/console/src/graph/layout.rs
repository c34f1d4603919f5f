//! Puts a graph's boxes in rows, so that every arrow points down and passes beside them.

use std::collections::HashMap;

use convoke_service::inspect::{Arrow, Way};

pub(super) const WIDTH: f32 = 176.0;
pub(super) const HEIGHT: f32 = 44.0;
pub(super) const ROW_GAP: f32 = 28.0;
const COLUMN_GAP: f32 = 14.0;

/// A box, or the place where arrows cross a row on their way to one.
#[derive(Clone, Default)]
pub(super) struct Cell {
    pub row: usize,
    /// The x of its centre.
    pub x: f32,
    pub is_box: bool,
    /// It gives way to its neighbours, so that the main line stays straight.
    is_aside: bool,
    above: Vec<usize>,
    /// The index of the first arrow that comes to it, which breaks ties.
    order: Option<usize>,
}

impl Cell {
    pub fn width(&self) -> f32 {
        if self.is_box { WIDTH } else { 36.0 }
    }
}

pub(super) struct Layout {
    /// The boxes come first, in the order given.
    pub cells: Vec<Cell>,
    /// For each arrow, the cells that it passes after the one that it leaves.
    pub routes: Vec<Vec<usize>>,
}

impl Layout {
    pub fn of(boxes: usize, arrows: &[&Arrow]) -> Self {
        let rows = rows(boxes, arrows);
        let mut cells: Vec<_> =
            rows.iter().map(|&row| Cell { row, is_box: true, ..Cell::default() }).collect();
        let (mut crossings, mut routes) = (HashMap::new(), Vec::new());
        for (order, arrow) in arrows.iter().enumerate() {
            let mut route = Vec::new();
            if arrow.way != Way::Back {
                // Arrows to one box share their crossings, or a common handler would need hundreds.
                route.extend((rows[arrow.from] + 1..rows[arrow.to]).map(|row| {
                    *crossings.entry((arrow.to, arrow.way, row)).or_insert_with(|| {
                        cells.push(Cell { row, is_aside: true, ..Cell::default() });
                        cells.len() - 1
                    })
                }));
                route.push(arrow.to);
                cells[arrow.to].is_aside = arrow.way != Way::Onward;
            }
            for (from, &to) in std::iter::once(arrow.from).chain(route.iter().copied()).zip(&route)
            {
                cells[to].above.push(from);
                cells[to].order.get_or_insert(order);
            }
            routes.push(route);
        }
        let mut by_row = vec![Vec::new(); rows.iter().max().map_or(0, |last| last + 1)];
        cells.iter().enumerate().for_each(|(place, cell)| by_row[cell.row].push(place));
        by_row.into_iter().for_each(|row| spread(&mut cells, row));
        Self { cells, routes }
    }
}

/// Each box is one row below the lowest that points to it.
fn rows(boxes: usize, arrows: &[&Arrow]) -> Vec<usize> {
    let mut rows = vec![0; boxes];
    for _ in 0..boxes {
        let mut is_settled = true;
        for arrow in arrows.iter().filter(|arrow| arrow.way != Way::Back) {
            if rows[arrow.to] <= rows[arrow.from] {
                (rows[arrow.to], is_settled) = (rows[arrow.from] + 1, false);
            }
        }
        if is_settled {
            break;
        }
    }
    rows
}

/// Puts each cell of a row under those above it. Cells that would overlap move apart as one block.
fn spread(cells: &mut [Cell], row: Vec<usize>) {
    struct Block {
        size: usize,
        weight: f32,
        /// The weighted sum of where each member would have the row begin.
        pull: f32,
    }
    let weight = |cell: &Cell| if cell.is_aside { 0.001 } else { 1.0 };
    let wanted = |cell: &Cell| {
        let above = || cell.above.iter().map(|&place| &cells[place]);
        let total: f32 = above().map(weight).sum();
        let mean = above().map(|it| it.x * weight(it)).sum::<f32>() / total.max(f32::MIN_POSITIVE);
        mean.round()
    };
    let mut row: Vec<_> = row.into_iter().map(|place| (wanted(&cells[place]), place)).collect();
    row.sort_by_key(|&(x, place)| (x as i32, cells[place].order));
    let (mut blocks, mut offsets, mut edge) = (Vec::<Block>::new(), Vec::new(), 0.0);
    for &(x, place) in &row {
        let cell = &cells[place];
        let offset = edge + cell.width() / 2.0;
        edge += cell.width() + COLUMN_GAP;
        offsets.push(offset);
        let mut block = Block { size: 1, weight: weight(cell), pull: weight(cell) * (x - offset) };
        while let Some(left) =
            blocks.pop_if(|left| left.pull / left.weight > block.pull / block.weight)
        {
            block = Block {
                size: left.size + block.size,
                weight: left.weight + block.weight,
                pull: left.pull + block.pull,
            };
        }
        blocks.push(block);
    }
    let starts =
        blocks.iter().flat_map(|block| std::iter::repeat_n(block.pull / block.weight, block.size));
    for ((start, offset), (_, place)) in starts.zip(offsets).zip(row) {
        cells[place].x = (start + offset).round();
    }
}
