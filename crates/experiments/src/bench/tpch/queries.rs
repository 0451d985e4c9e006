//! The text of TPC-H's queries, from `tpchgen`. `cargo xtask peers` uses this file too.

use std::ops::RangeInclusive;

use tpchgen::q_and_a::queries::query;

pub(crate) const NUMBERS: RangeInclusive<i32> = 1..=22;

/// The query with the specification's parameters for validation, for tables of this `scale`.
pub(crate) fn text(number: i32, scale: f64) -> String {
    let template = query(number).expect("there are 22").trim().trim_end_matches(';');
    let mut text = if number == 15 { view_as_with(template) } else { template.to_owned() };
    let fraction = format!("{:.10}", 0.0001 / scale);
    let parameters = parameters(number, fraction.trim_end_matches('0'));
    // The last goes first, since `:1` is also the start of `:10`.
    for (index, value) in parameters.iter().enumerate().rev() {
        text = text.replace(&format!(":{}", index + 1), value);
    }
    match number {
        3 => text + " limit 10",
        10 => text + " limit 20",
        2 | 18 | 21 => text + " limit 100",
        _ => text,
    }
}

fn parameters(number: i32, fraction: &str) -> Vec<&str> {
    match number {
        1 => vec!["90"],
        2 => vec!["15", "BRASS", "EUROPE"],
        3 => vec!["BUILDING", "1995-03-15"],
        4 => vec!["1993-07-01"],
        5 => vec!["ASIA", "1994-01-01"],
        6 => vec!["1994-01-01", "0.06", "24"],
        7 => vec!["FRANCE", "GERMANY"],
        8 => vec!["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
        9 => vec!["green"],
        10 => vec!["1993-10-01"],
        11 => vec!["GERMANY", fraction],
        12 => vec!["MAIL", "SHIP", "1994-01-01"],
        13 => vec!["special", "requests"],
        14 => vec!["1995-09-01"],
        15 => vec!["1996-01-01"],
        16 => vec!["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"],
        17 => vec!["Brand#23", "MED BOX"],
        18 => vec!["300"],
        19 => vec!["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
        20 => vec!["forest", "1994-01-01", "CANADA"],
        21 => vec!["SAUDI ARABIA"],
        22 => vec!["13", "31", "23", "29", "30", "18", "17"],
        _ => unreachable!("there are 22"),
    }
}

/// Makes one statement of three that create a view, select from it and drop it.
fn view_as_with(template: &str) -> String {
    let template = template.replace("revenue:s", "revenue");
    let [create, select, _drop] = Vec::from_iter(template.split(';'))[..] else {
        unreachable!("the query has three statements")
    };
    let (head, body) = create.split_once(") as").expect("the view names its columns");
    format!("{}) as ({body}){select}", head.replace("create view", "with"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_query_is_one_statement_with_all_its_parameters() {
        assert!(NUMBERS.into_iter().all(|number| !text(number, 1.0).contains([':', ';'])));
        assert!(text(15, 1.0).starts_with("with revenue (supplier_no, total_revenue) as ("));
        assert!(text(16, 1.0).contains("(49, 14, 23, 45, 19, 3, 36, 9)"));
    }

    #[test]
    fn the_fraction_of_query_11_shrinks_with_the_scale() {
        assert!(text(11, 1.0).contains("* 0.0001\n") && text(11, 10.0).contains("* 0.00001\n"));
    }
}
