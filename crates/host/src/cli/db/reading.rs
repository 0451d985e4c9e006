//! Feeds an interpreter from a script, or from someone at a terminal.

use std::io::{BufRead, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use encoding_rs::{DecoderResult, UTF_8};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use sealstone_runtime::switchless::IS_INTERRUPTED;
use sealstone_terminal::notice;

use super::interpreter::Interpreter;

/// Runs each statement as soon as it has come, and stops at the first that fails. The text is UTF-8, or
/// UTF-16 with a mark.
pub(super) fn script(interpreter: &mut Interpreter, mut input: impl BufRead) -> Result<()> {
    let (mut decoder, mut text, mut lines) = (UTF_8.new_decoder(), String::new(), 0);
    loop {
        let bytes = input.fill_buf().context("cannot read the script")?;
        let (len, searched) = (bytes.len(), text.len());
        text.reserve(
            decoder
                .max_utf8_buffer_length_without_replacement(len)
                .context("the script is too long")?,
        );
        let is_text = decoder.decode_to_string_without_replacement(bytes, &mut text, len == 0).0
            == DecoderResult::InputEmpty;
        input.consume(len);
        let whole = if len == 0 && is_text {
            text.len()
        } else {
            text[searched..].rfind('\n').map_or(0, |at| searched + at + 1)
        };
        for line in text.drain(..whole).as_str().split_inclusive('\n') {
            interpreter.take_line(line)?;
            if interpreter.has_quit {
                return Ok(());
            }
            lines += 1;
        }
        ensure!(is_text, "line {} is not UTF-8; save the script as that", lines + 1);
        interpreter.check_length(text.len())?;
        if len == 0 {
            return interpreter.run_statements(true);
        }
    }
}

/// Goes on after errors. If it `is_local`, Ctrl-C stops a statement and not the program.
pub(super) fn shell(
    interpreter: &mut Interpreter,
    history: Option<&Path>,
    is_local: bool,
) -> Result<()> {
    let (mut editor, mut entry) = (DefaultEditor::new()?, String::new());
    match history.map(|path| editor.load_history(path)) {
        Some(Err(ReadlineError::Io(error))) if error.kind() == ErrorKind::NotFound => {}
        loaded => loaded.transpose().map(drop).context("cannot read the history")?,
    }
    #[cfg(unix)]
    crate::cli::signals::INTERRUPTS_STATEMENTS.store(is_local, Relaxed);
    notice("enter SQL, or .help");
    while !interpreter.has_quit {
        let prompt = match (entry.is_empty(), interpreter.session.is_in_transaction) {
            (true, false) => "db> ",
            (true, true) => "db*> ",
            (false, _) => "... ",
        };
        let ran = match editor.readline(prompt) {
            Ok(lines) => {
                entry += &(lines.clone() + "\n");
                IS_INTERRUPTED.store(false, Relaxed);
                (lines + "\n")
                    .split_inclusive('\n')
                    .try_for_each(|line| interpreter.take_line(line))
            }
            Err(ReadlineError::Interrupted) => {
                (interpreter.script, entry) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error).context("cannot read from the terminal"),
        };
        if let Err(error) = ran {
            notice(format_args!("error: {error:#}"));
            interpreter.script = Default::default();
        }
        if interpreter.script.is_between_statements() {
            editor.add_history_entry(std::mem::take(&mut entry).trim_end())?;
            history
                .map_or(Ok(()), |path| editor.append_history(path))
                .context("cannot write the history")?;
        }
    }
    Ok(())
}
