//! Rows of text in aligned columns.

/// The lines of a table. The columns in `right_aligned` are for numbers.
pub fn aligned(rows: &[Vec<String>], right_aligned: &[usize]) -> Vec<String> {
    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width_of));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if right_aligned.contains(&column) { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        Vec::from_iter(cells).join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
