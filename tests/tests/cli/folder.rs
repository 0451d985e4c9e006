//! A scratch folder in which to run the command.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tempfile::TempDir;

use crate::sdk;

/// The runtimes that work here.
pub(crate) fn runtimes() -> Vec<&'static str> {
    let has_image = cfg!(all(target_arch = "x86_64", target_os = "linux"));
    let others = [has_image.then_some("emulated"), sdk::is_installed().then_some("sim")];
    ["native"].into_iter().chain(others.into_iter().flatten()).collect()
}

pub(crate) struct Folder {
    folder: TempDir,
    /// What the command has as `XDG_STATE_HOME`.
    pub(crate) state: TempDir,
    /// The heap of the image for `sim`, which takes time to load.
    heap_mib: usize,
}

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder =
            Self { folder: TempDir::new().unwrap(), state: TempDir::new().unwrap(), heap_mib: 64 };
        files.iter().for_each(|(name, text)| fs::write(folder.new_path(name), text).unwrap());
        folder
    }

    pub(crate) fn with_large_heap(self) -> Self {
        Self { heap_mib: 512, ..self }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The same, once the folders above it have been made.
    pub(crate) fn new_path(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.path(name)
    }

    /// Runs a step of a script in `tests/python` here, and tells whether there is an interpreter for that.
    pub(crate) fn python(&self, script: &str, step: &str) -> bool {
        let Some(python) = env::var_os("SEALSTONE_PYTHON") else {
            sdk::skipped(&format!("{script}, since SEALSTONE_PYTHON is not set"));
            return false;
        };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("python").join(script);
        assert!(
            Command::new(python)
                .arg(script)
                .arg(step)
                .current_dir(&self.folder)
                .status()
                .unwrap()
                .success()
        );
        true
    }

    pub(crate) fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    pub(crate) fn write_parquet(&self, name: &str, columns: &[(&str, ArrayRef)]) {
        let columns =
            columns.iter().map(|(name, array)| (name, array.clone(), array.is_nullable()));
        self.write_batch(name, &RecordBatch::try_from_iter_with_nullable(columns).unwrap());
    }

    pub(crate) fn write_batch(&self, name: &str, batch: &RecordBatch) {
        let file = File::create(self.new_path(name)).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
        writer.write(batch).unwrap();
        writer.close().unwrap();
    }

    pub(crate) fn read_parquet(&self, name: &str) -> RecordBatch {
        let builder =
            ParquetRecordBatchReaderBuilder::try_new(File::open(self.path(name)).unwrap());
        builder.unwrap().with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap()
    }

    /// Arguments are separated by spaces, and `~` stands for a space within one.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sealstone-under-test"));
        command
            .current_dir(&self.folder)
            .args(arguments.split(' ').map(|word| word.replace('~', " ")));
        command.env("XDG_STATE_HOME", self.state.path());
        command.env_remove("SEALSTONE_PROFILE").env_remove("SEALSTONE_ENCLAVE");
        if arguments.contains("--runtime sim") && sdk::is_installed() {
            command.env("SEALSTONE_ENCLAVE", sdk::image(self.heap_mib, 24));
        }
        command
    }

    /// The exit status, standard output and standard error.
    pub(crate) fn run(&self, arguments: &str) -> (Option<i32>, String, String) {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code(), text(output.stdout), text(output.stderr))
    }

    /// The output under `native` alone, for what only the host does.
    #[track_caller]
    pub(crate) fn native(&self, arguments: &str) -> String {
        let (status, output, errors) = self.run(&format!("{arguments} --runtime native"));
        assert_eq!(status, Some(0), "{arguments}: {errors}");
        output
    }

    /// Runs the command in every runtime, which must all do the same.
    #[track_caller]
    fn run_everywhere(&self, arguments: &str) -> (Option<i32>, String, String) {
        let run = |runtime| {
            let (status, output, errors) = self.run(&format!("{arguments} --runtime {runtime}"));
            // Only the plan may differ, with the size of the pages and of the heap.
            let notices = errors.split_inclusive('\n').filter(|line| !line.contains("auto chose"));
            (status, output, notices.collect::<String>())
        };
        let native = run("native");
        for runtime in &runtimes()[1..] {
            assert_eq!(run(runtime), native, "{runtime} against native: {arguments}");
        }
        native
    }

    #[track_caller]
    pub(crate) fn output(&self, arguments: &str) -> String {
        let (status, output, errors) = self.run_everywhere(arguments);
        assert_eq!(status, Some(0), "{arguments}: {errors}");
        output
    }

    #[track_caller]
    pub(crate) fn count(&self, arguments: &str) -> u64 {
        self.output(&format!("{arguments} --count")).strip_suffix('\n').unwrap().parse().unwrap()
    }

    /// The counts of the inner, left, semi and anti join.
    #[track_caller]
    pub(crate) fn counts(&self, arguments: &str) -> [u64; 4] {
        ["inner", "left", "semi", "anti"].map(|how| self.count(&format!("{arguments} --how {how}")))
    }

    /// The message of a command that must fail with one line and no output.
    #[track_caller]
    pub(crate) fn error(&self, arguments: &str) -> String {
        let (status, output, errors) = self.run_everywhere(arguments);
        assert_eq!((status, &*output, errors.lines().count()), (Some(1), "", 1), "{errors}");
        errors.trim_end().strip_prefix("sealstone: error: ").unwrap().to_owned()
    }
}

/// The command that runs `sql`, as yet without tables.
pub(crate) fn query(sql: &str) -> String {
    format!("query {}", sql.replace(' ', "~"))
}

/// A CSV file with the one column `k`.
pub(crate) fn key_file<T: std::fmt::Display>(keys: impl IntoIterator<Item = T>) -> String {
    use std::fmt::Write;
    let mut text = String::from("k\n");
    keys.into_iter().for_each(|key| writeln!(text, "{key}").unwrap());
    text
}
