//! Compiles the shim around libfabric, and learns from the runtime whether there are images.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_images)");
    if std::env::var_os("DEP_SEALSTONE_IMAGE_BUILT").is_some() {
        println!("cargo::rustc-cfg=has_images");
    }
    #[cfg(feature = "rdma")]
    {
        const SHIM: &str = "src/serving/rdma/fabric.c";
        println!("cargo::rerun-if-changed={SHIM}");
        cc::Build::new().file(SHIM).compile("sealstone_fabric");
    }
}
