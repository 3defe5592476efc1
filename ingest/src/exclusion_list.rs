//! The file of `select.exclude`, as people keep one: plain names, a spreadsheet, or links to profiles.

use anyhow::Result;
use chessprint_config::misuse;
use chessprint_games::PlayerId;
use csv::ReaderBuilder;

/// Titles of the column of names, without anything but their letters. The likeliest comes first.
const NAME_COLUMNS: [&str; 12] = [
    "username",
    "lichessusername",
    "player",
    "playername",
    "account",
    "handle",
    "user",
    "name",
    "names",
    "fullname",
    "profile",
    "url",
];
/// What comes before the name in the address of a profile.
const PROFILE_PATHS: [&str; 2] = ["lichess.org/@/", "chess.com/member/"];

/// One line that is not blank.
pub struct ListedPerson {
    /// From 1.
    pub line_number: usize,
    /// Each name that the line may mean. Leaving out one too many does less harm than one too few.
    pub names: Vec<String>,
    /// Whether the line seems to be a header or a comment, and so need not match anyone.
    pub is_heading: bool,
}

/// Where a table has its names.
#[derive(Clone, Copy)]
struct Header {
    column: usize,
    width: usize,
}

/// `path` is for messages.
pub fn parse(text: &str, path: &str) -> Result<Vec<ListedPerson>> {
    let mut people = Vec::new();
    let mut header = None;
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).map(str::trim).enumerate() {
        if line.trim_matches([',', ';']).is_empty() {
            continue;
        }
        if PlayerId::spelling(line.trim_matches('"')).is_none() {
            misuse!("{path} has the line {line}, which names nobody: remove it");
        }
        let cells = cells(line);
        let mut person = ListedPerson {
            line_number: index + 1,
            names: vec![line.into()],
            is_heading: line.starts_with('#'),
        };
        if people.is_empty()
            && let Some(first_line) = Header::find(&cells)
        {
            header = Some(first_line);
            person.is_heading = true;
        } else {
            let cell = name_cell(cells, header);
            person.names.extend([line.trim_matches('"').into(), account_name(&cell).into(), cell]);
        }
        people.push(person);
    }
    Ok(people)
}

impl Header {
    fn find(cells: &[String]) -> Option<Self> {
        let titles: Vec<_> =
            cells.iter().map(|cell| cell.to_lowercase().replace([' ', '_', '-'], "")).collect();
        let column = NAME_COLUMNS.iter().find_map(|known| titles.iter().position(|title| title == known))?;
        Some(Self { column, width: cells.len() })
    }
}

fn cells(line: &str) -> Vec<String> {
    let delimiter =
        [b'\t', b';'].into_iter().find(|delimiter| line.as_bytes().contains(delimiter)).unwrap_or(b',');
    let mut reader = ReaderBuilder::new().delimiter(delimiter).from_reader(line.as_bytes());
    reader.headers().map(|cells| cells.iter().map(String::from).collect()).unwrap_or_default()
}

/// The cell with the name. A comma that was not quoted may be part of it, as in `Alder, Ann`.
fn name_cell(cells: Vec<String>, header: Option<Header>) -> String {
    let Header { column, width } = header.unwrap_or(Header { column: 0, width: 1 });
    let name = cells.get(column).cloned().unwrap_or_default();
    match cells.get(column + 1) {
        Some(next) if cells.len() > width && is_given_name(next) => format!("{name},{next}"),
        _ => name,
    }
}

fn is_given_name(cell: &str) -> bool {
    let starts_with_capital = cell.strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_uppercase));
    starts_with_capital && !cell.contains(|character: char| character.is_ascii_digit() || character == '@')
}

/// The name in `@name` or in the address of a profile, and otherwise the cell itself.
fn account_name(cell: &str) -> &str {
    let cell = cell.trim();
    match PROFILE_PATHS.iter().find_map(|path| cell.split_once(path)) {
        Some((_, rest)) => rest.split(['/', '?', '#', ' ']).next().unwrap_or(rest),
        None => cell.strip_prefix('@').unwrap_or(cell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of a few players whom the list leaves out.
    fn excluded(text: &str) -> Vec<&'static str> {
        let people = parse(text, "list").unwrap();
        let ids: Vec<_> =
            people.iter().flat_map(|person| &person.names).map(|name| PlayerId::new(name)).collect();
        ["alder", "birch", "Cedar", "Cedar, Cy"]
            .into_iter()
            .filter(|name| ids.contains(&PlayerId::new(name)))
            .collect()
    }

    #[test]
    fn each_form_of_list_names_its_people_and_nobody_else() {
        for text in [
            "alder\nCedar, Cy",
            "name,asked by\r\nalder,birch\r\n\"Cedar, Cy\",birch\r\n,\r\n",
            "asked by;Player\nbirch;@alder\nbirch;Cedar, Cy",
            "alder, 2024-05-11\nCedar, Cy, 2024-05-11",
            "https://lichess.org/@/Alder/all\tbirch\n\"Cedar, Cy\"",
            "https://www.chess.com/member/alder?ref=1\nCedar, Cy",
        ] {
            assert_eq!(excluded(text), ["alder", "Cedar, Cy"], "{text}");
        }
    }
}
