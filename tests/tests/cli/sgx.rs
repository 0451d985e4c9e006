//! Building, signing and loading the real enclave, and what is said when that cannot be done.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use std::path::Path;
use std::process::Command;

use crate::folder::Folder;
use crate::sdk;

const SCAN: &str = "scan t.csv --column k --count";

fn folder() -> Folder {
    Folder::with(&[("t.csv", "k\n1\n")])
}

/// Runs `command`, which must succeed, and returns its output.
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn build(flags: &str, output: &Path) -> String {
    succeed(sdk::build_enclave(&format!("--threads 2 {flags} -o")).arg(output))
}

#[test]
fn without_the_sdk_or_the_device_an_explicit_runtime_says_what_to_install() {
    let folder = folder();
    let errors = |runtime| {
        let output = folder
            .command(&format!("{SCAN} --runtime={runtime}"))
            .env_remove("SGX_SDK")
            .output()
            .unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &b""[..]));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(errors("sim").contains("install Intel's SGX SDK (2.26) and set SGX_SDK"));
    if !Path::new("/dev/sgx_enclave").exists() {
        assert!(errors("hw").contains("there is no /dev/sgx_enclave: Linux 5.11 or later"));
    }
}

#[test]
fn the_doctor_gives_a_next_step_for_whatever_is_missing() {
    let report = succeed(folder().command("doctor").env_remove("SGX_SDK"));
    let lines: Vec<_> = report.lines().collect();
    for subject in [
        "SGX",
        "SGX2",
        "EPC",
        "Device",
        "SDK",
        "Runtime libraries",
        "Provisioning device",
        "Quote provider",
        "Quote",
        "AVX-512",
        "Store bypass",
        "NUMA nodes",
        "Huge pages",
        "Hardware counters",
    ] {
        let at = lines.iter().position(|line| line[8..28].trim() == subject).expect(subject);
        let has_step = lines.get(at + 1).is_some_and(|line| line.starts_with(' '));
        assert_eq!(lines[at].starts_with("missing"), has_step, "{subject}");
    }
    assert!(report.contains("set SGX_SDK to its folder"));
}

#[test]
fn the_enclave_reports_the_measurement_that_was_printed() {
    if !sdk::is_installed() {
        return;
    }
    let folder = folder();
    let describe = |name: &str| {
        let report = folder.run(&format!("doctor --enclave {name}")).1;
        report.lines().find(|line| line.contains("sim enclave")).unwrap().to_owned()
    };
    let printed = build("--mode sim --heap 40MiB", &folder.path("a.so"));
    assert_ne!(build("--mode sim --heap 41MiB --edmm", &folder.path("b.so")), printed);
    let (a, b) = (describe("a.so"), describe("b.so"));
    assert!(a.contains(printed.trim()) && a.ends_with("open to debuggers"), "{a}");
    assert_eq!(describe("a.so"), a, "the sealing key is the same at every start");
    let sealing_key = |line: &str| line.split_once("sealing key").unwrap().1.to_owned();
    assert_ne!(sealing_key(&a), sealing_key(&b));
}

#[test]
fn a_release_image_is_the_same_in_one_step_or_two_and_has_benchmarks_only_if_asked() {
    if !sdk::is_installed() {
        return;
    }
    let folder = folder();
    let openssl = |arguments: &str| {
        succeed(Command::new("openssl").current_dir(folder.path("")).args(arguments.split(' ')))
    };
    let path = |name| folder.path(name).display().to_string();
    openssl("genrsa -3 -out key.pem 3072");
    openssl("rsa -in key.pem -pubout -out public.pem");
    let release = "--mode sim --heap 40MiB --release";
    assert!(!sdk::build_enclave(release).output().unwrap().status.success(), "it needs a key");
    build(&format!("{release} --key {}", path("key.pem")), &folder.path("one.so"));

    let first_step = format!("{release} --material {}", path("material"));
    build(&first_step, &folder.path("two.so"));
    assert!(!folder.path("two.so").exists());
    openssl("dgst -sha256 -sign key.pem -out signature material");
    let second_step = format!(
        "{first_step} --signature {} --public-key {}",
        path("signature"),
        path("public.pem")
    );
    build(&second_step, &folder.path("two.so"));

    let reports = ["one.so", "two.so"].map(|name| {
        let report = folder.run(&format!("doctor --enclave {name}")).1;
        report.lines().find(|line| line.contains("sim enclave")).unwrap().to_owned()
    });
    assert!(reports[0].ends_with("closed to debuggers") && reports[0] == reports[1], "{reports:?}");

    build(&format!("{release} --benchmarks --key {}", path("key.pem")), &folder.path("timed.so"));
    for benchmark in [
        "scan --size 1MiB",
        "join --build 100 --probe 100",
        "tpch --scale 0.001 --query 6",
        "db --workload reads --size 100KiB --warm-mode cache",
    ] {
        let command = format!("bench {benchmark} --runs 1 --runtime sim --enclave");
        let (status, _, errors) = folder.run(&format!("{command} one.so"));
        assert!(status == Some(1) && errors.contains("build it with --benchmarks"), "{errors}");
        let (status, _, errors) = folder.run(&format!("{command} timed.so"));
        assert_eq!(status, Some(0), "{errors}");
    }
}

#[test]
fn the_image_for_hardware_links_and_signs_and_images_that_cannot_run_are_named() {
    if !sdk::is_installed() {
        return;
    }
    let folder = folder();
    assert!(build("--mode hw --heap 40MiB", &folder.path("hw.so")).starts_with("MRENCLAVE "));
    build("--mode sim --heap 40MiB", &folder.path("sim.so"));

    for (flags, cause) in [
        (
            "nowhere.so",
            "there is no such image; build one with `cargo xtask build-enclave --mode sim`",
        ),
        ("t.csv", "it is not a Sealstone image"),
        ("hw.so", "it is not an image for sim"),
        ("sim.so --threads 3", "it has 2 thread slots; build one with --threads 3"),
        ("sim.so --memory 9MiB", "it has room for --memory 8 MiB; build one with --heap 41MiB"),
    ] {
        let (status, _, errors) = folder.run(&format!("{SCAN} --runtime=sim --enclave {flags}"));
        assert!(status == Some(1) && errors.contains(cause), "{errors}");
    }
    assert_eq!(
        folder.run(&format!("{SCAN} --runtime=sim --enclave sim.so --memory 8MiB")).1,
        "1\n"
    );
}

#[test]
fn an_image_can_have_a_join_from_another_crate() {
    let folder = folder();
    for (file, cause) in [("own.so", "there is no such image"), ("t.csv", "not a Sealstone image")]
    {
        let (status, _, errors) =
            folder.run(&format!("{SCAN} --runtime emulated --enclave {file}"));
        assert!(status == Some(1) && errors.contains(cause), "{errors}");
    }
    for runtime in ["emulated"].into_iter().chain(sdk::is_installed().then_some("sim")) {
        build(
            &format!("--mode {runtime} --heap 64MiB --crate ../examples/own-join"),
            &folder.path("own.so"),
        );
        for flags in ["--duplicates 2 --data outside", "--key-bits 64", "--sealed"] {
            let bench =
                "bench join --algorithm own --build 999 --probe 40000 --runs 1 --format json";
            let output = succeed(
                &mut folder
                    .command(&format!("{bench} {flags} --runtime={runtime} --enclave own.so")),
            );
            assert!(output.contains(r#""algorithm":"own""#), "{output}");
            assert_eq!(output.contains(r#""search":"#), flags != "--sealed", "{output}");
        }
    }
}
