//! Writes a database as SQL, in the form that SQLite's own shell gives a dump.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use sealstone_protocol::store::Value;
use sealstone_store::sqlite::script::Script;
use sealstone_terminal::escape;

use super::quoting::{identifier, string};
use super::session::{Session, UNEXPECTED};

/// Takes whole statements.
pub(crate) type OnText<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Tables first, and SQLite's own last among them, so that no trigger or counter sees the rows arrive.
const SCHEMA: &str = r"SELECT name, sql, type = 'table', rootpage = 0 FROM main.sqlite_schema
    WHERE sql NOT NULL AND (name NOT LIKE 'sqlite\_%' ESCAPE '\' OR name IN ('sqlite_sequence', 'sqlite_stat1'))
    ORDER BY type <> 'table', name LIKE 'sqlite\_%' ESCAPE '\', rowid";

/// What is to be inserted: a name for the row id, unless there is none or it is a column, and the columns
/// that are not generated.
const COLUMNS: &str = "WITH columns AS (SELECT * FROM pragma_table_xinfo(?1, 'main'))
    SELECT * FROM (SELECT column1 FROM (VALUES ('rowid'), ('_rowid_'), ('oid'))
        WHERE column1 NOT IN (SELECT lower(name) FROM columns)
        AND NOT (SELECT wr FROM pragma_table_list(?1) WHERE schema = 'main')
        AND (NOT EXISTS (SELECT 1 FROM columns WHERE pk)
            OR EXISTS (SELECT 1 FROM pragma_index_list(?1, 'main') WHERE origin = 'pk'))
        LIMIT 1)
    UNION ALL SELECT name FROM columns WHERE NOT hidden";

/// The columns of which one integer tells whether they hold text.
const COLUMNS_PER_MASK: usize = 63;

/// Passes on statements that make the database anew, as it is at one moment.
pub(crate) fn dump(session: &mut Session, on_text: OnText<'_>) -> Result<()> {
    session.execute("SAVEPOINT dump", &[])?;
    let dumped = write_all(session, on_text);
    dumped.and(session.execute("RELEASE dump", &[]).map(drop))
}

fn write_all(session: &mut Session, on_text: OnText<'_>) -> Result<()> {
    let schema = session.values(SCHEMA, &[])?;
    // By these two lines, SQLite's shell knows a dump, and lets it write the schema.
    on_text("PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n")?;
    for pragma in ["application_id", "user_version"] {
        if let [Value::Integer(number)] = session.values(&format!("PRAGMA main.{pragma}"), &[])?[..]
            && number != 0
        {
            on_text(&format!("PRAGMA {pragma}={number};\n"))?;
        }
    }
    // Their rows are in tables of their own, which `CREATE VIRTUAL TABLE` would make and fill anew.
    let mut virtual_tables = String::new();
    for object in schema.chunks(4) {
        let [Value::Text(name), Value::Text(sql), Value::Integer(is_table), is_virtual] = object
        else {
            bail!("the schema is not UTF-8")
        };
        match &**name {
            _ if *is_table == 0 => on_text(&terminated(sql))?,
            _ if *is_virtual == Value::Integer(1) => writeln!(
                virtual_tables,
                "INSERT INTO sqlite_schema(type,name,tbl_name,rootpage,sql) VALUES('table',{0},{0},0,{1});",
                string(name),
                string(sql)
            )?,
            "sqlite_sequence" => {
                write_rows(session, name, "DELETE FROM sqlite_sequence;\n", on_text)?
            }
            "sqlite_stat1" => write_rows(session, name, "ANALYZE sqlite_schema;\n", on_text)?,
            _ => {
                on_text(&terminated(sql))?;
                write_rows(session, name, "", on_text)?;
            }
        }
    }
    if !virtual_tables.is_empty() {
        on_text(&format!(
            "PRAGMA writable_schema=ON;\n{virtual_tables}PRAGMA writable_schema=RESET;\n"
        ))?;
    }
    on_text("COMMIT;\n")
}

/// A stored statement may end within a comment.
fn terminated(sql: &str) -> String {
    let is_whole = |text: &String| {
        let mut script = Script::default();
        script.push(text);
        script.next_statement(false).is_some()
    };
    let mut texts = [";\n", "\n;\n"].into_iter().map(|end| format!("{sql}{end}"));
    texts.find(is_whole).unwrap_or_else(|| format!("{sql}*/;\n"))
}

/// The `preamble` comes before the first row, if there is one.
fn write_rows(
    session: &mut Session,
    table: &str,
    preamble: &str,
    on_text: OnText<'_>,
) -> Result<()> {
    let name = |value: &Value<'_>| match value {
        Value::Text(name) => Some(identifier(name)),
        _ => None,
    };
    let names = session.values(COLUMNS, &[table.into()])?;
    let columns: Vec<_> = names.iter().map(name).collect::<Option<_>>().context(UNEXPECTED)?;
    // Text that is not UTF-8 arrives as bytes, so each row also says which of its values are text.
    let mask = |columns: &[String]| {
        let bit = |(bit, column)| format!("((typeof({column}) = 'text') << {bit})");
        Vec::from_iter(columns.iter().enumerate().map(bit)).join(" | ")
    };
    let masks = Vec::from_iter(columns.chunks(COLUMNS_PER_MASK).map(mask));
    let (table, list) = (identifier(table), columns.join(","));
    let select = format!("SELECT {list}, {} FROM main.{table} NOT INDEXED", masks.join(", "));
    let mut preamble = preamble;
    let mut text = String::new();
    let written = session.run(&select, &[], false, &mut |_, rows| {
        text.clear();
        for row in rows.values().collect::<Result<Vec<_>>>()?.chunks(columns.len() + masks.len()) {
            let (values, masks) = row.split_at_checked(columns.len()).context(UNEXPECTED)?;
            write!(text, "{}INSERT INTO {table}({list}) VALUES", std::mem::take(&mut preamble))?;
            for (index, value) in values.iter().enumerate() {
                let is_text = matches!(masks.get(index / COLUMNS_PER_MASK),
                    Some(Value::Integer(mask)) if mask >> (index % COLUMNS_PER_MASK) & 1 == 1);
                text.push(if index == 0 { '(' } else { ',' });
                write_literal(value, is_text, &mut text)?;
            }
            text.push_str(");\n");
        }
        on_text(&text)
    });
    written.map(drop).with_context(|| format!("cannot dump {table}"))
}

fn write_literal(value: &Value<'_>, is_text: bool, to: &mut String) -> std::fmt::Result {
    // A NUL would end the statement, a shell drops a carriage return, and others would act on a terminal.
    let is_plain = |text: &str| text.split(['\n', '\t']).all(|part| escape(part) == part);
    let bytes = match value {
        Value::Null => return to.write_str("NULL"),
        Value::Integer(number) => return write!(to, "{number}"),
        Value::Real(number) if number.is_infinite() => {
            return write!(to, "{}e999", number.signum());
        }
        Value::Real(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            return write!(to, "{number:?}");
        }
        // Older versions of SQLite round twice, and so misread some floats from their shortest digits.
        Value::Real(number) => return write!(to, "{number:.18e}"),
        Value::Text(text) if is_plain(text) => return to.write_str(&string(text)),
        Value::Text(text) => text.as_bytes(),
        Value::Blob(bytes) => bytes,
    };
    let digits = base16ct::upper::encode_string(bytes);
    if is_text { write!(to, "CAST(X'{digits}' AS TEXT)") } else { write!(to, "X'{digits}'") }
}
