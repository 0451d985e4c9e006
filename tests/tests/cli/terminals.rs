//! What a terminal, a spreadsheet or a shell gets.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::iter::repeat_n;
use std::os::fd::FromRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::ptr;

use crate::folder::{Folder, key_file};

/// The end of a pseudo-terminal that we read, and the one that a program writes to.
pub(crate) fn terminal() -> (File, File) {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the call fills in two new descriptors, which nothing else owns.
    unsafe {
        assert_eq!(
            libc::openpty(
                &mut ours,
                &mut theirs,
                ptr::null_mut(),
                ptr::null_mut(),
                ptr::null_mut()
            ),
            0
        );
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    }
}

/// A shell has background jobs ignore Ctrl-C, and `command` would inherit that from these tests.
pub(crate) fn heed_ctrl_c(command: &mut Command) {
    // SAFETY: this call may be made between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
}

/// Reads from `terminal` until it has shown `text`, and returns all that it has shown.
pub(crate) fn wait_for(terminal: &mut File, text: &str) -> String {
    let mut shown = Vec::new();
    while !shown.ends_with(text.as_bytes()) {
        let mut byte = [0];
        terminal.read_exact(&mut byte).unwrap_or_else(|_| panic!("{}", shown.escape_ascii()));
        shown.extend(byte);
    }
    String::from_utf8(shown).unwrap()
}

#[test]
fn control_characters_are_spelled_out_on_a_terminal_only() {
    let text = "k,\u{1b}[31mv\n1,\u{1b}[2J\u{7}\u{202e}end\n";
    let folder = Folder::with(&[("t.csv", text)]);
    for arguments in
        ["scan t.csv --column k", "scan t.csv --column k -o -", "query SELECT~*~FROM~t --tables ."]
    {
        let (mut ours, theirs) = terminal();
        assert!(folder.command(arguments).stdout(theirs).output().unwrap().status.success());
        let shown = wait_for(&mut ours, "end");
        assert!(
            shown.contains(r"\u{1b}[2J\u{7}\u{202e}end") && !shown.contains('\u{1b}'),
            "{shown:?}"
        );
        assert_eq!(folder.native(arguments), text);
    }
}

#[test]
fn excel_safe_disarms_formulas_and_leaves_numbers() {
    let folder =
        Folder::with(&[("t.csv", "k,=v\n1,=1+2\n2, @SUM(A1)\n3,-2+3\n-4,+1.5e3\n5,a;=b\n6,\tx\n")]);
    let expected = "k,'=v\n1,'=1+2\n2,' @SUM(A1)\n3,'-2+3\n-4,+1.5e3\n5,\"a;'=b\"\n6,\"'\tx\"\n";
    for arguments in ["scan t.csv --column k", "query SELECT~*~FROM~t --tables ."] {
        assert_eq!(folder.output(&format!("{arguments} --excel-safe")), expected);
    }
}

#[test]
fn work_that_lasts_shows_its_progress_on_a_terminal() {
    let (folder, (mut ours, theirs)) = (Folder::with(&[]), terminal());
    let mut command = folder.command("scan - --column k --count");
    command
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.stderr(theirs).spawn().unwrap();
    drop(command);
    wait_for(&mut ours, "reading -");
    child.stdin.take().unwrap().write_all(b"k\n1\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"1\n");
}

/// Ten billion rows, were they all written.
#[test]
fn ctrl_c_leaves_the_old_output_and_nothing_else() {
    let folder =
        Folder::with(&[("t.csv", &key_file(repeat_n(1, 100_000))), ("out.csv", "precious")]);
    let (mut ours, theirs) = terminal();
    let mut command = folder.command("join t.csv t.csv --on k -o out.csv");
    heed_ctrl_c(&mut command);
    let mut child =
        command.env("TERM", "xterm").env_remove("NO_COLOR").stderr(theirs).spawn().unwrap();
    drop(command);
    wait_for(&mut ours, "finding the rows");
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(fs::read_to_string(folder.path("out.csv")).unwrap(), "precious");
    assert_eq!(folder.names(), ["out.csv", "t.csv"]);
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = Folder::with(&[]).native(&format!("completions {shell}"));
        assert!(
            ["doctor", "date-order", "excel-safe"].iter().all(|word| script.contains(word)),
            "{shell}"
        );
    }
}
