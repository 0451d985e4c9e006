//! The joins under Memcheck.

use std::env;

use sealstone_operators::join::Method;
use sealstone_operators::oblivious::Oram;
use sealstone_operators::{Context, Isa, JoinKind, Key, Tuple};

use crate::run;
use crate::valgrind::{self, faults, make_secret};

fn join_secrets<K: Key>(method: Method, isa: Isa) {
    let left_keys = if method.needs_primary_key() { 1000 } else { 23 };
    let side = |rows: u32, keys: u32| {
        Tuple::<K>::from_keys(&Vec::from_iter((0..rows).map(|row| (row * 7 % keys).into())))
    };
    let (mut left, mut right) = if method == Method::Oblivious {
        (side(500, 423), side(601, 450))
    } else {
        (side(37, left_keys), side(50, 29))
    };
    make_secret(&mut left);
    make_secret(&mut right);
    JoinKind::ALL.iter().for_each(|&kind| run(&method.tuned(), kind, isa, [&left, &right]));
}

#[test]
#[ignore = "the next test runs this under Valgrind"]
fn on_secrets() {
    let name = env::var("SEALSTONE_METHOD").unwrap_or("oblivious".into());
    let method =
        *Method::ALL.iter().chain(Method::OBLIVIOUS).find(|method| method.name() == name).unwrap();
    // Valgrind has no AVX-512.
    for isa in Isa::available() {
        join_secrets::<u32>(method, isa);
        join_secrets::<u64>(method, isa);
        if method == Method::RadixOram {
            let mut oram =
                Oram::<[u64; 4]>::new(40_000, &Context::default().with_isa(isa)).unwrap();
            let mut indexes = [5, 39_999, 5, 0, 4];
            make_secret(&mut indexes);
            indexes.iter().for_each(|&index| oram.set(index, [index as u64; 4]).unwrap());
        }
    }
}

#[test]
fn no_branch_or_address_depends_on_a_secret() {
    if !valgrind::is_installed() {
        return;
    }
    for method in ["oblivious", "opaque", "rho-oram"] {
        assert_eq!(faults(method), [""; 0], "{method}");
    }
    let private = faults("oblidb");
    assert!(
        !private.is_empty() && private.iter().all(|fault| fault.contains("oblidb::Private")),
        "{private:#?}"
    );
    assert!(!faults("rho").is_empty());
}
