//! Long lists, a page at a time.

use convoke_api::gate::Answer;
use maud::{Markup, html};

use super::words::{count, number};
use crate::visit::Visit;

#[derive(Clone, Copy)]
pub(crate) struct Paging {
    /// From 1.
    page: usize,
    pub skip: usize,
    pub most: usize,
}

impl Paging {
    pub fn of(visit: &Visit, most: usize) -> Answer<Self> {
        let page = visit.query.number::<u32>("page")?.unwrap_or(1).max(1) as usize;
        Ok(Self { page, skip: (page - 1).saturating_mul(most), most })
    }

    pub fn cut<T>(self, all: &[T]) -> &[T] {
        let rest = all.get(self.skip..).unwrap_or_default();
        &rest[..rest.len().min(self.most)]
    }

    pub fn is_last(self, total: usize) -> bool {
        self.skip < total && total - self.skip <= self.most
    }

    /// Nothing if all fits on one page.
    pub fn links(self, visit: &Visit, total: usize, noun: &str) -> Markup {
        let last = total.div_ceil(self.most).max(1);
        let link = |name: &str, to: usize| {
            let to = to.clamp(1, last);
            html! { @if to != self.page { a href=(visit.vary(&[("page", &to.to_string())])) { (name) } } }
        };
        html! {
            @if last > 1 || self.page > 1 {
                nav #pages.pages aria-label="Pages" {
                    span {
                        @if self.skip < total {
                            (number(self.skip + 1)) "–" (number(total.min(self.skip + self.most)))
                        } @else { "Past the end" }
                        " of " (count(total, noun))
                    }
                    (link("First", 1))
                    (link("Previous", self.page - 1))
                    @if self.page < last { (link("Next", self.page + 1)) (link("Last", last)) }
                }
            }
        }
    }
}
