//! An outline as SVG.

mod layout;

use std::fmt::Write;

use convoke_runtime::Plan;
use convoke_service::inspect::{Arrow, Covers, Outline, Shape, Way};
use maud::{Markup, html};

use self::layout::{Cell, HEIGHT, Layout, ROW_GAP, WIDTH};
use crate::parts::status::Status;
use crate::parts::words::{abridged, clip, number, short};

const WIDEST: usize = 6;
const MOST_SHAPES: usize = 200;
const MOST_ARROWS: usize = 500;
const MARGIN: f32 = 6.0;
/// How far beside its body the arrow back to a loop runs.
const LANE: f32 = 16.0;
/// More room above a row whose arrows have labels.
const LABEL_ROOM: f32 = 18.0;
/// A wider graph would be shrunk past reading, to fit beside other things or on a phone.
const WIDEST_BESIDE: f32 = 800.0;
const WIDEST_ON_A_PHONE: f32 = 500.0;
const LONGEST_TITLE: usize = 19;
pub(crate) const LONGEST_CAPTION: usize = 24;

/// How a run's progress marks a shape.
pub(crate) struct Mark {
    pub status: Status,
    pub caption: String,
    pub url: String,
    pub is_chosen: bool,
}

pub(crate) fn outline(plan: &Plan) -> Outline {
    Outline::of(plan, WIDEST)
}

/// `marks` has a place for each shape of a run's graph, and none for a definition's.
pub(crate) fn draw(outline: &Outline, marks: &[Option<Mark>]) -> Markup {
    let shapes = &outline.shapes[..outline.shapes.len().min(MOST_SHAPES)];
    let inside = outline.arrows.iter().filter(|arrow| arrow.from.max(arrow.to) < shapes.len());
    let arrows: Vec<_> = inside.take(MOST_ARROWS).collect();
    let drawing = Drawing::of(Layout::of(shapes.len(), &arrows), &arrows);
    let (cells, routes) = (&drawing.layout.cells, &drawing.layout.routes);
    let has_loop = arrows.iter().any(|arrow| arrow.way == Way::Back);
    let left = left_edge(cells.iter()) - MARGIN - if has_loop { LANE } else { 0.0 };
    let width = cells.iter().map(|it| it.x + it.width() / 2.0).fold(left, f32::max) + MARGIN - left;
    let height = drawing.tops.last().unwrap_or(&0.0) + HEIGHT + MARGIN;
    let is_reached = |place: usize| marks.get(place).is_none_or(Option::is_some);
    html! {
        section #graph.card.graph.wide[width > WIDEST_BESIDE].slim[width <= WIDEST_ON_A_PHONE] aria-label="Graph" {
            div.canvas tabindex="0" {
                svg width=(width) height=(height) viewBox={ (left) " 0 " (width) " " (height) } {
                    marker #head viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto" {
                        path d="M0 0L8 4L0 8z" {}
                    }
                    @for (arrow, route) in arrows.iter().zip(routes) {
                        path.arrow.aside[arrow.way != Way::Onward].unreached[!is_reached(arrow.from) || !is_reached(arrow.to)]
                            d=(drawing.path(arrow, route)) marker-end=[(arrow.way != Way::Uses).then_some("url(#head)")] {}
                    }
                    @for (arrow, route) in arrows.iter().zip(routes).filter(|(it, _)| !it.label.is_empty()) {
                        @if let Some(next) = route.first().map(|&cell| &cells[cell]) {
                            text.label x=(next.x) y=(drawing.tops[next.row] - 12.0) { (clip(&arrow.label, 22)) }
                        }
                    }
                    @for (place, shape) in shapes.iter().enumerate() {
                        g.unreached[!is_reached(place)]
                            transform={ "translate(" (cells[place].x - WIDTH / 2.0) " " (drawing.tops[cells[place].row]) ")" } {
                            (draw_shape(shape, shapes, marks.get(place).and_then(Option::as_ref)))
                        }
                    }
                }
            }
            @if shapes.len() < outline.shapes.len() || arrows.len() < outline.arrows.len() {
                p.cut { "Only the beginning is drawn, of " (number(outline.shapes.len())) " steps." }
            }
        }
    }
}

fn draw_shape(shape: &Shape, all: &[Shape], mark: Option<&Mark>) -> Markup {
    let is_stack = matches!(shape.covers, Covers::Items(_) | Covers::Branches(_));
    let round = if matches!(shape.covers, Covers::Tools(..)) { 20 } else { 7 };
    let indent = if mark.is_some() { 32 } else { 14 };
    let inside = html! {
        title { (short(&shape.title)) @if let Some(mark) = mark { ": " (mark.status.word) } }
        @if is_stack { rect x="4" y="4" width=(WIDTH) height=(HEIGHT) rx=(round) {} }
        rect width=(WIDTH) height=(HEIGHT) rx=(round) {}
        text.name x=(indent) y="19" { (abridged(&shape.title, LONGEST_TITLE, all.iter().map(|it| it.title.as_str()))) }
        text.caption x=(indent) y="34" { (clip(mark.map_or(&shape.caption, |mark| &mark.caption), LONGEST_CAPTION)) }
    };
    html! {
        @if let Some(Mark { status, url, is_chosen, .. }) = mark {
            a.shape.(status.tone.class()) href=(url) aria-current=[is_chosen.then_some("true")]
                aria-label={ (short(&shape.title)) ": " (status.word) } {
                (inside)
                use.sign href=(status.tone.symbol()) x="10" y="14" width="16" height="16" {}
            }
        } @else { g.shape { (inside) } }
    }
}

fn left_edge<'a>(cells: impl Iterator<Item = &'a Cell>) -> f32 {
    cells.map(|cell| cell.x - cell.width() / 2.0).reduce(f32::min).unwrap_or_default()
}

struct Drawing {
    layout: Layout,
    /// The top of each row.
    tops: Vec<f32>,
}

impl Drawing {
    fn of(layout: Layout, arrows: &[&Arrow]) -> Self {
        let rows = layout.cells.iter().map(|cell| cell.row + 1).max().unwrap_or_default();
        let mut room = vec![0.0; rows];
        for (_, route) in arrows.iter().zip(&layout.routes).filter(|(it, _)| !it.label.is_empty()) {
            route.first().into_iter().for_each(|&cell| room[layout.cells[cell].row] = LABEL_ROOM);
        }
        let tops = room.into_iter().scan(MARGIN - HEIGHT - ROW_GAP, |top, room| {
            *top += HEIGHT + ROW_GAP + room;
            Some(*top)
        });
        Self { tops: tops.collect(), layout }
    }

    fn path(&self, arrow: &Arrow, route: &[usize]) -> String {
        let cells = &self.layout.cells;
        let (from, to) = (&cells[arrow.from], &cells[arrow.to]);
        if arrow.way == Way::Back {
            let body = cells.iter().filter(|cell| (to.row..=from.row).contains(&cell.row));
            let lane = left_edge(body) - LANE;
            let [(x1, y1), (x2, y2)] =
                [from, to].map(|it| (it.x - WIDTH / 2.0, self.tops[it.row] + HEIGHT / 2.0));
            return format!("M{x1} {y1}H{lane}V{y2}H{x2}");
        }
        let (mut path, mut above) = (format!("M{} {}", from.x, self.tops[from.row] + HEIGHT), from);
        for cell in route.iter().map(|&cell| &cells[cell]) {
            if cell.x != above.x {
                let (top, bottom) =
                    (self.tops[above.row] + HEIGHT, self.tops[above.row] + HEIGHT + ROW_GAP - 6.0);
                let (x1, x2, middle) = (above.x, cell.x, top.midpoint(bottom));
                let _ = write!(path, "V{top}C{x1} {middle} {x2} {middle} {x2} {bottom}");
            }
            above = cell;
        }
        format!("{path}V{}", self.tops[to.row])
    }
}
