//! Text for spreadsheets: which fields of a CSV file one would run.

const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
const EQUALS: [char; 2] = ['=', '＝'];

/// In much of the world, a spreadsheet starts a new cell after a semicolon, even within quotes.
const OTHER_SEPARATORS: [char; 2] = [';', '\t'];

/// Whether any of `fields` is a formula. All of them lie in `text`.
#[inline]
pub(crate) fn include_formula<'a>(text: &[u8], mut fields: impl Iterator<Item = &'a str>) -> bool {
    let has_other_separators = memchr::memchr2(b';', b'\t', text).is_some();
    fields.any(|field| {
        let starts_plainly = field.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric);
        (has_other_separators || !starts_plainly) && is_formula(field)
    })
}

/// Whether a spreadsheet would compute something from `field`: call a function or a program, or do
/// arithmetic. A signed number, a telephone number or `@name` computes nothing.
#[inline]
pub(crate) fn is_formula(field: &str) -> bool {
    // Numbers and dates are most of most results.
    if field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) {
        return false;
    }
    let text = field.trim_start();
    (text.starts_with(SIGNS) && computes(text)) || later_formulas(field).next().is_some()
}

/// `text` starts with a sign.
fn computes(text: &str) -> bool {
    let body = text.trim_start_matches(SIGNS);
    if text.starts_with(EQUALS) {
        return body.contains(char::is_alphanumeric) || body.contains('"');
    }
    let calls_function = body.match_indices('(').any(|(at, _)| {
        let before = body[..at].trim_end();
        let name =
            before.rsplit(|c: char| !c.is_alphanumeric() && c != '.').next().unwrap_or_default();
        // In prose, a space comes before a bracket.
        let is_call = before.len() == at
            || !name.contains(char::is_lowercase)
            || body[at..].starts_with("(\"");
        name.starts_with(char::is_alphabetic) && is_call
    });
    let calls_program = body.split_once('|').is_some_and(|(_, topic)| topic.contains('!'));
    // A string, a name of a file, or a cell.
    let is_operand =
        body.starts_with(['"', '\'']) || (is_cell(body) && text.starts_with(['+', '-']));
    calls_function || calls_program || is_operand || (is_arithmetic(body) && !is_number(text))
}

/// Whether it is like `B2`.
fn is_cell(text: &str) -> bool {
    let row = text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    (1..=3).contains(&(text.len() - row.len())) && row.parse::<u32>().is_ok()
}

/// Whether `body` joins numbers and cells such as `B2` with operators. Hyphens and slashes alone do
/// not count, since telephone numbers have those.
fn is_arithmetic(body: &str) -> bool {
    let mut operands = body.split(|c| "+-*/^&%() ".contains(c));
    let is_operand = |operand: &str| {
        let row = operand.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '$');
        row.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && row.is_empty() == operand.is_empty()
    };
    body.contains(['+', '*', '^', '&'])
        && body.contains(char::is_numeric)
        && operands.all(is_operand)
}

fn is_number(text: &str) -> bool {
    text.contains(char::is_numeric) && text.trim().replace(',', "").parse::<f64>().is_ok()
}

/// Where a formula starts after another separator than the comma.
#[inline]
fn later_formulas(field: &str) -> impl Iterator<Item = usize> {
    let separators = field.bytes().enumerate().filter(|&(_, byte)| matches!(byte, b';' | b'\t'));
    separators.map(|(at, _)| at + 1).filter(|&start| {
        let rest = field[start..].trim_start_matches(' ');
        let cell = rest.split(OTHER_SEPARATORS).next().unwrap_or_default();
        cell.starts_with(SIGNS) && computes(cell)
    })
}

/// `field` with `'` before whatever a spreadsheet might take for a formula, harmless or not. `None`
/// if there is no such thing.
pub(crate) fn escape(field: &str) -> Option<String> {
    let starts_badly = field.starts_with(['\t', '\r', '\n'])
        || (field.trim_start().starts_with(SIGNS) && !is_number(field));
    let mut escaped = String::new();
    let mut done = 0;
    for start in starts_badly.then_some(0).into_iter().chain(later_formulas(field)) {
        escaped.extend([&field[done..start], "'"]);
        done = start;
    }
    (!escaped.is_empty()).then(|| escaped + &field[done..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_told_from_text_with_a_sign() {
        for formula in [
            "=1+1",
            " =A1",
            "\t=1",
            "\r\n=1",
            "＝1+1",
            "+1+1",
            "-2*B7",
            "@SUM(A1:A9)",
            "+LOG10(5)",
            "-2+3+cmd|' /C calc'!A0",
            "=HYPERLINK(\"x\")",
            "a;=1+1",
            "a;@SUM(1)",
            "+ HYPERLINK (\"x\")",
            "-A1",
            "-\"a\"&\"b\"",
        ] {
            assert!(include_formula(formula.as_bytes(), [formula].into_iter()), "{formula:?}");
            assert!(!is_formula(&escape(formula).unwrap()), "{formula:?}");
        }
        for text in [
            "-5",
            "-1.5e+10",
            "-1,234.50",
            "+49 30 1234",
            "+1 (555) 123-4567",
            "+49(0)30/1234",
            "@name",
            "@bob1",
            "a;-5",
            "- oak & ash (2)",
            "+/-",
            "-",
            "===",
            "a=b;c=d",
            "-0001-01-01T00:00:00+01:00",
        ] {
            assert!(!is_formula(text), "{text:?}");
        }
    }
}
