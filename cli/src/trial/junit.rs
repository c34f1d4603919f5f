//! The results of `convoke test`, as the XML that CI servers read.

use maud::{PreEscaped, html};

use super::test::Verdict;
use crate::say::printable;

pub fn report(verdicts: &[Verdict]) -> String {
    let failures = |cases: &[Verdict]| cases.iter().filter(|it| !it.faults.is_empty()).count();
    let report = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#))
        testsuites tests=(verdicts.len()) failures=(failures(verdicts)) {
            @for cases in verdicts.chunk_by(|a, b| a.file == b.file) {
                @let file = printable(&cases[0].file);
                testsuite name=(file) tests=(cases.len()) failures=(failures(cases)) {
                    @for case in cases {
                        testcase name=(printable(&case.name)) classname=(file) time=(format!("{:.3}", case.seconds)) {
                            @if let Some(first) = case.faults.first() {
                                failure message=(printable(first)) {
                                    @for fault in &case.faults { (printable(fault)) "\n" }
                                }
                            }
                        }
                    }
                }
            }
        }
    };
    report.into_string() + "\n"
}
