//! The quotes of real hardware that come with dcap-qvl, for tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use dcap_qvl::QuoteCollateralV3;

/// A time at which the collateral of [`quote`] is valid.
pub(super) const WHEN_VALID: u64 = 1_750_400_000;

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let arguments = ["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"];
    let metadata = Command::new(env!("CARGO")).args(arguments).output().unwrap().stdout;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata).unwrap();
    let package =
        metadata["packages"].as_array().unwrap().iter().find(|one| one["name"] == "dcap-qvl");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("sample")
});

pub(super) fn file(name: &str) -> Vec<u8> {
    fs::read(FOLDER.join(name)).unwrap()
}

pub(super) fn quote() -> Vec<u8> {
    file("sgx_quote")
}

pub(super) fn collateral() -> QuoteCollateralV3 {
    serde_json::from_slice(&file("sgx_quote_collateral.json")).unwrap()
}
