//! Compares what a command printed with what a page shows, where `...` stands for text that varies or is left out.

const ELLIPSIS: &str = "...";

/// One move in lining up the lines of a page with the printed ones.
#[derive(Clone, Copy)]
enum Edit {
    /// The page's line matches the printed line.
    Keep,
    /// The printed line takes the place of the page's.
    Replace,
    /// The printed line is new.
    Insert,
    /// The page's line is no longer printed.
    Delete,
    /// A `...` line stands for this printed line, and perhaps for more.
    Elide,
    /// A `...` line stands for no further lines.
    EndElision,
}

impl Edit {
    /// A replacement is cheapest, so that a changed line beside a `...` is shown and does not vanish into it.
    fn cost(self) -> usize {
        match self {
            Self::Keep | Self::Elide | Self::EndElision => 0,
            Self::Replace => 1,
            Self::Insert | Self::Delete => 2,
        }
    }

    /// The positions in the page's lines and in the printed lines after this edit.
    fn advance(self, (shown, printed): (usize, usize)) -> (usize, usize) {
        match self {
            Self::Keep | Self::Replace => (shown + 1, printed + 1),
            Self::Insert | Self::Elide => (shown, printed + 1),
            Self::Delete | Self::EndElision => (shown + 1, printed),
        }
    }
}

/// `printed`, with each `...` of `shown` that still fits. The result equals `shown` exactly if the two match.
///
/// A line that is only `...` stands for any number of lines. Within a line, `...` stands for any text.
pub fn abridge(printed: &str, shown: &str) -> String {
    let printed: Vec<_> = printed.lines().map(str::trim_end).collect();
    let shown: Vec<_> = shown.lines().collect();

    // The usual table of an edit distance: from each pair of positions, the least cost to the end, and the first edit.
    let mut best = vec![vec![(0, None); printed.len() + 1]; shown.len() + 1];
    for row in (0..=shown.len()).rev() {
        for column in (0..=printed.len()).rev() {
            let edits: &[Edit] = match (shown.get(row), printed.get(column)) {
                (None, None) => continue,
                (None, Some(_)) => &[Edit::Insert],
                (Some(line), None) if line.trim() == ELLIPSIS => &[Edit::EndElision],
                (Some(line), Some(_)) if line.trim() == ELLIPSIS => &[Edit::Elide, Edit::EndElision],
                (Some(_), None) => &[Edit::Delete],
                (Some(pattern), Some(line)) if matches(pattern, line) => &[Edit::Keep, Edit::Insert, Edit::Delete],
                (Some(_), Some(_)) => &[Edit::Replace, Edit::Insert, Edit::Delete],
            };
            let costs = edits.iter().map(|&edit| {
                let (row, column) = edit.advance((row, column));
                (edit.cost() + best[row][column].0, Some(edit))
            });
            best[row][column] = costs.min_by_key(|&(cost, _)| cost).expect("some edit is possible");
        }
    }

    let (mut text, mut at) = (String::new(), (0, 0));
    while let (_, Some(edit)) = best[at.0][at.1] {
        match edit {
            Edit::Keep | Edit::EndElision => text.extend([shown[at.0], "\n"]),
            Edit::Replace | Edit::Insert => text.extend([printed[at.1], "\n"]),
            Edit::Delete | Edit::Elide => {}
        }
        at = edit.advance(at);
    }
    text
}

fn matches(pattern: &str, line: &str) -> bool {
    let Some((head, tail)) = pattern.split_once(ELLIPSIS) else { return pattern == line };
    let Some(rest) = line.strip_prefix(head) else { return false };
    (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|rest| matches(tail, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching_output_leaves_the_page_as_it_is() {
        for shown in ["a 1 b\nc\nd\n", "a ... b\n...\n", "...\nd\n", "a...\n...\nc\n...\nd\n...\n"] {
            assert_eq!(abridge("a 1 b\nc\nd\n", shown), shown);
        }
    }

    #[test]
    fn changed_new_and_lost_lines_show_while_each_fitting_ellipsis_stays() {
        assert_eq!(abridge("pid 7\nnew\nend\n", "pid ...\nend\n"), "pid ...\nnew\nend\n");
        assert_eq!(abridge("pid 7\n", "pid ...\nend\n"), "pid ...\n");
        assert_eq!(abridge("pid 7 lives\nx\ny\n", "pid ... died\n...\n"), "pid 7 lives\n...\n");
        assert_eq!(abridge("x\ny\nlast\n", "...\nend\n"), "...\nlast\n");
    }
}
