//! The `sealstone` command, for the tests beside it.

fn main() -> std::process::ExitCode {
    sealstone::main()
}
