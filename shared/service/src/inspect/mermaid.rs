//! A plan as the text of a Mermaid flowchart.

use convoke_plan::{Arrow, Covers, Kind, Outline, Plan, Shape, Way};

/// Mermaid refuses a chart of over 500 arrows, and one this wide is past reading anyway.
const WIDEST: usize = 24;

pub fn mermaid(plan: &Plan) -> String {
    let Outline { shapes, arrows } = Outline::of(plan, WIDEST);
    let shape = |(place, Shape { title, caption, covers }): (usize, &Shape)| {
        let (open, close) = match covers {
            Covers::Node(id) => match plan.nodes[*id].kind {
                Kind::Switch(_) | Kind::Goto(_) => ("{{", "}}"),
                _ => ("[", "]"),
            },
            Covers::Items(_) | Covers::Branches(_) => ("[[", "]]"),
            Covers::Tools(..) => ("([", "])"),
        };
        format!("    n{place}{open}\"{}<br>{}\"{close}\n", escaped(title), escaped(caption))
    };
    let arrow = |Arrow { from, to, way, label }: &Arrow| {
        let line = match way {
            Way::Onward => "-->",
            Way::OnError | Way::Back | Way::Undo => "-.->",
            Way::Uses => "-.-",
        };
        match if *way == Way::Back { "again" } else { label.trim() } {
            "" => format!("    n{from} {line} n{to}\n"),
            label => format!("    n{from} {line}|\"{}\"| n{to}\n", escaped(label)),
        }
    };
    let lines = shapes.iter().enumerate().map(shape).chain(arrows.iter().map(arrow));
    std::iter::once("flowchart TD\n".to_owned()).chain(lines).collect()
}

/// A label is read as Mermaid, as Markdown and as HTML, so all but plain text becomes an entity.
fn escaped(label: &str) -> String {
    let letters: Vec<char> = label.chars().collect();
    let is_word =
        |at: Option<usize>| at.and_then(|at| letters.get(at)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(at, &letter): (usize, &char)| {
        let is_inside_word = is_word(at.checked_sub(1)) && is_word(Some(at + 1));
        match letter {
            _ if letter.is_control() => " ".to_owned(),
            '_' | '-' if is_inside_word => letter.to_string(),
            _ if letter.is_alphanumeric() || " ,".contains(letter) => letter.to_string(),
            _ => format!("#{};", u32::from(letter)),
        }
    };
    letters.iter().enumerate().map(escape).collect()
}
