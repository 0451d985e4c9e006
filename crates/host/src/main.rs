//! The `sealstone` command.

fn main() -> std::process::ExitCode {
    sealstone::main()
}
